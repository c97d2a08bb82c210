// The card that asks an open question.

/** The open question and its form. Feedback is kept until it is sent, whatever happens to the question. */
class QuestionCard {
  node = el("div");
  #feedback = el("textarea", { rows: 2, "aria-label": "Feedback", placeholder: "To revise, say what should change" });
  #error = el("p.error", { role: "alert" });
  #actions;
  #onAnswered;
  #draftName;
  #sending = false;
  /** Why the service refused the latest answer. It is still shown after the question has closed. */
  #refusal = "";

  /** A saved page has no `actions`. */
  constructor(runId, actions, onAnswered) {
    this.#actions = actions;
    this.#onAnswered = onAnswered;
    this.#draftName = `feedback-${runId}`;
    if (actions) keepDraft(this.#feedback, this.#draftName);
  }

  draw(run, runState) {
    const { question } = run;
    const asked = runState.waiting?.id === question?.id ? runState.waiting : null;
    const judgement = asked?.question.kind === "review" ? runState.reviewJudgement : null;
    const unsent = !question && !this.#sending && Boolean(this.#feedback.value.trim() || this.#refusal);
    const wasTyping = document.activeElement === this.#feedback;
    redraw(this.node, [question?.id, judgement, unsent], () => {
      if (!question) return unsent && this.#unsent();
      fill(this.#error, this.#refusal);
      this.#refusal = "";
      return this.#card(run, asked?.markdown, judgement);
    });
    if (wasTyping) this.#feedback.focus({ preventScroll: true });
  }

  #card({ id, question }, markdown, judgement) {
    const [verdict, tone] = judgement ? verdictLabel(judgement.verdict, judgement.evidence?.level) : [];
    const failed = judgement?.verdict === "failed";
    const reason = el(judgement ? `p.verdict.${tone}` : "p.note", question.reason);
    const savedNote = el("p.note", "This is a saved copy. Answer with ", el("code", `jumar answer ${id}`));
    return el(failed ? "section.question.failed" : "section.question", { tabindex: -1, "aria-label": "Waiting for an answer" },
      el("h2", questionTitle(question), verdict && badge(verdict, tone)),
      reason,
      subjectView(question, markdown),
      changeView(question),
      this.#actions ? this.#form(question, failed) : savedNote);
  }

  #form(question, failed) {
    const button = (spec, decision, text) => el(spec, { click: () => this.#answer(question, decision, form) }, text);
    const form = el("fieldset", this.#feedback, this.#error, el("div.buttons",
      failed ? button("button", "approve", "Approve anyway") : button("button.primary", "approve", "Approve"),
      button(failed ? "button.primary" : "button", "revise", "Revise"),
      button("button.danger", "deny", question.kind === "review" ? "Deny and undo" : "Deny"),
      el("span.aside", `Expires ${formatDate(question.expires_at)}`)));
    return form;
  }

  #unsent() {
    const hasText = Boolean(this.#feedback.value.trim());
    const discard = () => {
      clearDraft(this.#feedback, this.#draftName);
      this.#refusal = "";
      fill(this.node);
    };
    return el("section.question", { tabindex: -1 },
      el("h2", "Your answer was not sent"),
      el("p", { role: "alert" }, this.#refusal || "The question is no longer open."),
      hasText && [this.#feedback, el("p.note", "Your text is kept for this run's next question.")],
      el("div.buttons", el("button", { click: discard }, hasText ? "Discard" : "Close")));
  }

  async #answer(question, decision, form) {
    const text = this.#feedback.value.trim();
    if ((decision === "revise") !== Boolean(text)) {
      fill(this.#error, text ? "Only Revise sends your feedback. Choose it, or empty the box." : "Say what should change.");
      return this.#feedback.focus();
    }
    const pressed = document.activeElement;
    form.disabled = this.#sending = true;
    this.#refusal = "";
    try {
      await this.#actions.answer(question.id, decision, text);
      clearDraft(this.#feedback, this.#draftName);
      this.#onAnswered();
    } catch (error) {
      form.disabled = false;
      pressed.focus();
      this.#refusal = error.message;
      fill(this.#error, error.message);
    }
    this.#sending = false;
  }
}

