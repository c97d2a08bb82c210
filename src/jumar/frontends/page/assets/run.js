// One run: its heading, its figures, an open question, and the timeline, changes and tests.

const TABS = ["Timeline", "Changes", "Tests"];
const SUBAGENT_MARKS = { running: "in_progress", done: "completed", failed: "stopped" };
const TODO_STATES = { pending: "To do", in_progress: "In progress", completed: "Done" };

function statusBadge({ status, reason, verdict, evidence_level }) {
  if (status === "paused") return badge("Waiting for you", "wait");
  if (status === "ended") return badge(...endLabel(reason ?? "ended", verdict ?? "unverified", evidence_level));
  return badge(capitalize(status), status === "running" ? "busy" : "plain");
}

class RunView {
  runState = new RunState();
  /** The run, as the API returns it. */
  run = null;
  files = null;
  /** Live progress that is not yet in any event. */
  doing = "";
  #actions;
  #tab = null;
  #timeline = new Timeline();
  #parts = {
    heading: el("header.heading"),
    figures: el("dl.figures"),
    question: el("div"),
    tabs: el("div", { role: "tablist", "aria-label": "Views of the run", keydown: (event) => this.#onTabKey(event) }),
    call: el("div.call", { hidden: "" }),
    doing: el("p.doing"),
    side: el("aside.side"),
  };
  #panels = TABS.map((name) => el("section", { role: "tabpanel", id: `panel-${name}`, "aria-labelledby": `tab-${name}` }));
  #tabs = TABS.map((name, index) =>
    el("button", { role: "tab", id: `tab-${name}`, "aria-controls": `panel-${name}`, click: () => this.#choose(index) }),
  );

  /** `actions` has `answer` and `interrupt`. A saved page has none. */
  constructor(actions) {
    const { heading, figures, question, tabs, call, doing, side } = this.#parts;
    this.#actions = actions;
    // The button that jumps to a question shows only while the question is off screen.
    new IntersectionObserver((seen) => (call.hidden = seen.at(-1).isIntersecting), { rootMargin: "-56px 0px 0px" }).observe(question);
    tabs.append(...this.#tabs);
    this.#panels[0].append(side, el("div.flow", this.#timeline.node, doing));
    this.#panels[0].classList.add("timeline");
    this.node = el("article.run", heading, figures, question, el("div.bar", tabs, call), this.#panels);
  }

  draw() {
    const { run, runState, files } = this;
    const { heading, figures, question, call, doing, side } = this.#parts;
    const page = document.documentElement;
    const follows = this.#tab === 0 && scrollY > 0 && scrollY + innerHeight >= page.scrollHeight - 40;
    this.#tab ??= run.question?.kind === "review" ? 1 : 0;
    document.title = `${run.question ? "● " : ""}${oneLine(run.title, 60)} · jumar`;

    const state = [run.title, run.status, run.reason, run.verdict, run.evidence_level, run.blocked_by, run.question?.id, runState.started];
    redraw(heading, state, () => this.#heading());
    redraw(figures, [runState.lastId], () => this.#figures());
    redraw(question, [run.question?.id], () => run.question && this.#question(run.question));
    const toQuestion = () => question.firstChild.focus();
    redraw(call, [run.question?.id], () => run.question && this.#actions && el("button", { click: toQuestion }, "Answer the question"));

    const tests = (runState.after ?? runState.before)?.report?.tests.length;
    [0, files?.length, tests].forEach((count, index) => {
      const [tab, chosen] = [this.#tabs[index], index === this.#tab];
      redraw(tab, [count], () => [TABS[index], count && el("span.count", number(count))]);
      Object.assign(tab, { ariaSelected: chosen, tabIndex: chosen ? 0 : -1 });
      this.#panels[index].hidden = !chosen;
    });
    if (this.#tab === 0) {
      this.#timeline.sync(runState.rows, follows);
      redraw(side, [runState.lastId], () => this.#side());
      fill(doing, run.status === "running" && !run.question && (this.doing.trim() || "Working…"));
      if (follows) scrollTo(0, page.scrollHeight);
    } else if (this.#tab === 1) {
      const { untested } = runState;
      redraw(this.#panels[1], [files, untested], () => (files ? changesView(files, untested ?? []) : el("p.empty", "Loading the changes…")));
    } else {
      redraw(this.#panels[2], [runState.before, runState.after, runState.started], () => testsView(runState));
    }
  }

  #choose(index) {
    const { question } = this.#parts;
    const top = Math.min(scrollY, question.offsetTop + question.offsetHeight);
    this.#tab = index;
    this.draw();
    scrollTo(0, top);
  }

  #onTabKey(event) {
    const moves = { ArrowLeft: this.#tab - 1, ArrowRight: this.#tab + 1, Home: 0, End: -1 };
    if (!(event.key in moves) || event.altKey) return;
    event.preventDefault();
    this.#choose((moves[event.key] + TABS.length) % TABS.length);
    this.#tabs[this.#tab].focus();
  }

  #heading() {
    const { run, runState: { started } } = this;
    const facts = [started?.model, started && `sandbox: ${started.sandbox}`, run.workspace, `run ${run.id.slice(0, 8)}`];
    const blocked = run.blocked_by && `waits for run ${run.blocked_by.slice(0, 8)}, which is using its directory`;
    const stoppable = this.#actions && run.status !== "ended" && !run.question;
    return [
      el("div.title", el("h1", { tabindex: -1 }, oneLine(run.title) || "Untitled"),
        el("div.state", statusBadge(run.question ? { status: "paused" } : run),
          stoppable && el("button", { click: this.#actions.interrupt }, "Interrupt"))),
      el("p.facts", [...facts, blocked].filter(Boolean).map((fact) => el("span", fact))),
    ];
  }

  #figures() {
    const { spent, seconds, before, after } = this.runState;
    const figure = (name, value, note) => el("div", el("dt", name), el("dd", value), el("dd.note", note));
    const passing = (run) => {
      const tests = run.report?.tests ?? [];
      const passed = tests.filter((test) => test.status === "passed").length;
      if (tests.length) return `${number(passed)} of ${number(tests.length)}`;
      return checkPassed(run) ? "passed" : "failed";
    };
    const latest = after ?? before;
    const baselineNote = before ? "before the work" : "none has run";
    const cached = spent.cached ? `, ${Math.round((100 * spent.cached) / spent.input)}% cached` : "";
    return [
      figure(latest?.report ? "Tests passing" : "Check", latest ? passing(latest) : "–",
        after ? before && `${passing(before)} before` : baselineNote),
      figure("Tokens", number(spent.input + spent.output), `${number(spent.output)} written${cached}`),
      figure("Cost", dollars(spent.cost), pluralize(spent.calls, "model call")),
      figure("Time", duration(seconds), "without pauses"),
    ];
  }

  #side() {
    const { todos, subagents } = this.runState;
    const done = todos.filter((todo) => todo.status === "completed").length;
    const todo = ({ content, status = "pending" }) =>
      el(`li.${status}`, el("span.mark", { role: "img", "aria-label": TODO_STATES[status] }), el("span", content));
    const subagent = ({ started, ended, tokens }) =>
      el(`li.${SUBAGENT_MARKS[subagentState({ ended })]}`, el("span.mark"),
        el("span", started.name, el("span.note", `${ended ? capitalize(ended.reason) : "Working"}, ${pluralize(tokens, "token")}`)));
    return [
      todos.length && el("section", el("h2", "Plan", el("span.aside", `${done} of ${todos.length}`)), el("ol.plan", todos.map(todo))),
      subagents.size && el("section", el("h2", "Subagents", el("span.aside", subagents.size > 12 ? `latest 12 of ${subagents.size}` : "")),
        el("ol", [...subagents.values()].slice(-12).map(subagent))),
    ];
  }

  #question(question) {
    return el("section.question", { tabindex: -1, "aria-label": "Waiting for an answer" },
      el("h2", questionTitle(question)),
      el("p.note", question.reason),
      subjectView(question),
      changeView(question),
      this.#actions ? this.#answerForm(question) : el("p.note", "This is a saved copy. Answer with ", el("code", `jumar answer ${this.run.id}`)));
  }

  #answerForm(question) {
    const feedback = el("textarea", { rows: 2, "aria-label": "Feedback", placeholder: "To revise, say what should change" });
    const errorText = el("p.error", { role: "alert" });
    const answer = async (decision) => {
      const text = feedback.value.trim();
      if ((decision === "revise") !== Boolean(text)) {
        fill(errorText, text ? "Only Revise sends your feedback. Choose it, or empty the box." : "Say what should change.");
        return feedback.focus();
      }
      form.disabled = true;
      try {
        await this.#actions.answer(question.id, decision, text);
        this.#choose(0);
        this.#tabs[0].focus();
      } catch (error) {
        fill(errorText, error.message);
        form.disabled = false;
      }
    };
    const button = (spec, decision, text) => el(spec, { click: () => answer(decision) }, text);
    const form = el("fieldset", feedback, errorText, el("div.buttons",
      button("button.primary", "approve", "Approve"),
      button("button", "revise", "Revise"),
      button("button.danger", "deny", question.kind === "review" ? "Deny and undo" : "Deny"),
      el("span.aside", `Expires ${formatDate(question.expires_at)}`)));
    return form;
  }
}

