// One run: its heading, its figures, an open question, and the timeline, changes and tests.

const TABS = ["Timeline", "Changes", "Tests"];
const TODO_STATES = { pending: "To do", in_progress: "In progress", completed: "Done" };

function statusBadge({ status, reason, verdict }) {
  if (status === "paused") return badge("Waiting for you", "wait");
  if (status === "ended") return badge(...outcome(reason ?? "ended", verdict ?? "unverified"));
  return badge(sentence(status), status === "running" ? "busy" : "plain");
}

class RunView {
  story = new Story();
  /** As the API gives it. */
  run = null;
  files = null;
  /** What is happening just now, which no event holds yet. */
  doing = "";
  #actions;
  #tab = null;
  #thread = new Thread();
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
    // The way to a question is offered only while the question is out of sight.
    new IntersectionObserver((seen) => (call.hidden = seen.at(-1).isIntersecting), { rootMargin: "-56px 0px 0px" }).observe(question);
    tabs.append(...this.#tabs);
    this.#panels[0].append(side, el("div.flow", this.#thread.node, doing));
    this.#panels[0].classList.add("timeline");
    this.node = el("article.run", heading, figures, question, el("div.bar", tabs, call), this.#panels);
  }

  draw() {
    const { run, story, files } = this;
    const { heading, figures, question, call, doing, side } = this.#parts;
    const page = document.documentElement;
    const follows = this.#tab === 0 && scrollY > 0 && scrollY + innerHeight >= page.scrollHeight - 40;
    this.#tab ??= run.question?.kind === "review" ? 1 : 0;
    document.title = `${run.question ? "● " : ""}${oneLine(run.title, 60)} · jumar`;

    const state = [run.title, run.status, run.reason, run.verdict, run.blocked_by, run.question?.id, story.started];
    redraw(heading, state, () => this.#heading());
    redraw(figures, [story.lastId], () => this.#figures());
    redraw(question, [run.question?.id], () => run.question && this.#question(run.question));
    const toQuestion = () => question.firstChild.focus();
    redraw(call, [run.question?.id], () => run.question && this.#actions && el("button", { click: toQuestion }, "Answer the question"));

    const tests = (story.after ?? story.before)?.report?.tests.length;
    [0, files?.length, tests].forEach((count, index) => {
      const [tab, chosen] = [this.#tabs[index], index === this.#tab];
      redraw(tab, [count], () => [TABS[index], count && el("span.count", number(count))]);
      Object.assign(tab, { ariaSelected: chosen, tabIndex: chosen ? 0 : -1 });
      this.#panels[index].hidden = !chosen;
    });
    if (this.#tab === 0) {
      this.#thread.sync(story.rows, follows);
      redraw(side, [story.lastId], () => this.#side());
      fill(doing, run.status === "running" && !run.question && (this.doing.trim() || "Working…"));
      if (follows) scrollTo(0, page.scrollHeight);
    } else if (this.#tab === 1) {
      redraw(this.#panels[1], [files], () => (files ? changesView(files) : el("p.empty", "Loading the changes…")));
    } else {
      redraw(this.#panels[2], [story.before, story.after, story.started], () => testsView(story));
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
    const { run, story: { started } } = this;
    const facts = [started?.model, started && `sandbox: ${started.sandbox}`, run.workspace, `run ${run.id.slice(0, 8)}`];
    const blocked = run.blocked_by && `waits for run ${run.blocked_by.slice(0, 8)}, which has its folder`;
    const stoppable = this.#actions && run.status !== "ended" && !run.question;
    return [
      el("div.title", el("h1", { tabindex: -1 }, oneLine(run.title) || "Untitled"),
        el("div.state", statusBadge(run.question ? { status: "paused" } : run),
          stoppable && el("button", { click: this.#actions.interrupt }, "Interrupt"))),
      el("p.facts", [...facts, blocked].filter(Boolean).map((fact) => el("span", fact))),
    ];
  }

  #figures() {
    const { spent, seconds, before, after } = this.story;
    const figure = (name, value, note) => el("div", el("dt", name), el("dd", value), el("dd.note", note));
    const passing = (run) => {
      const tests = run.report?.tests ?? [];
      const passed = tests.filter((test) => test.status === "passed").length;
      return tests.length ? `${number(passed)} of ${number(tests.length)}` : checkPassed(run) ? "passed" : "failed";
    };
    const latest = after ?? before;
    const cached = spent.cached ? `, ${Math.round((100 * spent.cached) / spent.input)}% cached` : "";
    return [
      figure(latest?.report ? "Tests passing" : "Check", latest ? passing(latest) : "–",
        after ? before && `${passing(before)} before` : before ? "before the work" : "none has run"),
      figure("Tokens", number(spent.input + spent.output), `${number(spent.output)} written${cached}`),
      figure("Cost", dollars(spent.cost), counted(spent.calls, "model call")),
      figure("Time", duration(seconds), "without pauses"),
    ];
  }

  #side() {
    const { todos, helpers } = this.story;
    const done = todos.filter((todo) => todo.status === "completed").length;
    const todo = ({ content, status = "pending" }) =>
      el(`li.${status}`, el("span.mark", { role: "img", "aria-label": TODO_STATES[status] }), el("span", content));
    const helper = ({ started, ended, tokens }) =>
      el(`li.${!ended ? "in_progress" : ended.reason === "done" ? "completed" : "stopped"}`, el("span.mark"),
        el("span", started.name, el("span.note", `${ended ? sentence(ended.reason) : "Working"}, ${counted(tokens, "token")}`)));
    return [
      todos.length && el("section", el("h2", "Plan", el("span.aside", `${done} of ${todos.length}`)), el("ol.plan", todos.map(todo))),
      helpers.size && el("section", el("h2", "Subagents", el("span.aside", helpers.size > 12 ? `latest 12 of ${helpers.size}` : "")),
        el("ol", [...helpers.values()].slice(-12).map(helper))),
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
    const fault = el("p.fault", { role: "alert" });
    const answer = async (decision) => {
      const text = feedback.value.trim();
      if ((decision === "revise") !== Boolean(text)) {
        fill(fault, text ? "Only Revise sends your feedback. Choose it, or empty the box." : "Say what should change.");
        return feedback.focus();
      }
      form.disabled = true;
      try {
        await this.#actions.answer(question.id, decision, text);
        this.#choose(0);
        this.#tabs[0].focus();
      } catch (error) {
        fill(fault, error.message);
        form.disabled = false;
      }
    };
    const button = (spec, decision, text) => el(spec, { click: () => answer(decision) }, text);
    const form = el("fieldset", feedback, fault, el("div.buttons",
      button("button.primary", "approve", "Approve"),
      button("button", "revise", "Revise"),
      button("button.danger", "deny", question.kind === "review" ? "Deny and undo" : "Deny"),
      el("span.aside", `Expires ${dated(question.expires_at)}`)));
    return form;
  }
}

