// One run: its heading, its figures, an open question, and the timeline, changes and tests.

const TABS = ["Timeline", "Changes", "Tests"];
const SUBAGENT_MARKS = { running: "in_progress", done: "completed", failed: "stopped" };
const TODO_STATES = { pending: "To do", in_progress: "In progress", completed: "Done" };

function statusBadge({ status, reason, verdict, evidence_level, expired }) {
  if (status === "paused") return badge("Waiting for you", "wait");
  if (status === "ended") return badge(...endLabel(reason ?? "ended", verdict ?? "unverified", evidence_level, expired));
  return badge(capitalize(status), status === "running" ? "busy" : "plain");
}

class RunView {
  runState = new RunState();
  /** The run, as the API returns it. */
  run = null;
  /** The changed files, or null while they are not known. They stay on screen until newer ones have come. */
  files = null;
  /** The `filesVersion` that `files` was loaded for. */
  loadedVersion = null;
  onScopeChange = () => {};
  /** Live progress that is not yet in any event. */
  doing = "";
  #actions;
  #tab = null;
  /** How far each tab was scrolled when it was left. */
  #depths = [0, 0, 0];
  /** The tab and its depth from which the reader jumped to the question. */
  #jumpedFrom = null;
  #chosenScope = null;
  #questionId = null;
  #question;
  #timeline = new Timeline();
  #changes = new ChangesView((scope) => this.#chooseScope(scope));
  #tests = new TestsView();
  #parts = {
    heading: el("header.heading"),
    figures: el("dl.figures"),
    outcome: el("div"),
    tabs: el("div", { role: "tablist", "aria-label": "Views of the run", keydown: (event) => this.#onTabKey(event) }),
    call: el("div.call", { hidden: "" }),
    back: el("div.call", { hidden: "" }, el("button", { click: () => this.#backFromQuestion() }, "Back to where you were")),
    doing: el("p.doing"),
    side: el("aside.side"),
  };
  #panels = TABS.map((name) => el("section", { role: "tabpanel", id: `panel-${name}`, "aria-labelledby": `tab-${name}` }));
  #tabs = TABS.map((name, index) =>
    el("button", { role: "tab", id: `tab-${name}`, "aria-controls": `panel-${name}`, click: () => this.#choose(index) }),
  );

  /** `actions` has `answer` and `interrupt`. A saved page has none. */
  constructor(id, actions) {
    const { heading, figures, outcome, tabs, call, back, doing, side } = this.#parts;
    this.#actions = actions;
    this.#question = new QuestionCard(id, actions, () => this.#onAnswered());
    const question = this.#question.node;
    // The button that jumps to a question shows only while the question is off screen.
    const onSeen = (entries) => {
      call.hidden = entries.at(-1).isIntersecting;
      back.hidden = !call.hidden || !this.#jumpedFrom;
    };
    new IntersectionObserver(onSeen, { rootMargin: "-56px 0px 0px" }).observe(question);
    tabs.append(...this.#tabs);
    this.#panels[0].append(side, el("div.flow", this.#timeline.node, doing));
    this.#panels[0].classList.add("timeline");
    this.#panels[1].append(this.#changes.node);
    this.#panels[2].append(this.#tests.node);
    this.node = el("article.run", heading, figures, outcome, question, el("div.bar", tabs, call, back), this.#panels);
  }

  /** Which changes are shown. A review is about one turn, and so is what remains after it is denied. */
  get scope() {
    const reviewed = this.run.question?.kind === "review" || this.run.reason === "rejected";
    return this.#chosenScope ?? (reviewed ? "turn" : "run");
  }

  /** Changes whenever the files to show may have. */
  get filesVersion() {
    return [this.scope, this.runState.filesAt, this.runState.ended?.id].join();
  }

  draw({ mayFollow = true } = {}) {
    const { run, runState } = this;
    const { heading, figures, outcome, call, doing, side } = this.#parts;
    const page = document.documentElement;
    const atTheEnd = scrollY > 0 && scrollY + innerHeight >= page.scrollHeight - 40;
    const follows = mayFollow && this.#tab === 0 && atTheEnd;
    if (run.question && run.question.id !== this.#questionId) this.#chosenScope = null;
    this.#questionId = run.question?.id;
    const { scope, files } = this;
    this.#tab ??= run.question?.kind === "review" ? 1 : 0;
    document.title = `${run.question ? "● " : ""}${oneLine(run.title, 60)} · jumar`;

    const state = [run.title, run.status, run.reason, run.verdict, run.evidence_level, run.blocked_by, run.question?.id, runState.started];
    redraw(heading, state, () => this.#heading());
    redraw(figures, [runState.lastId], () => this.#figures());
    redraw(outcome, [run.status, run.reason, run.report?.text], () => this.#outcome());
    this.#question.draw(run, runState);
    const toQuestion = () => this.#jumpToQuestion();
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
      const underReview = scope === "turn" && run.question?.kind === "review";
      this.#changes.show({ files, current: this.loadedVersion === this.filesVersion, scope, underReview, runState });
    } else {
      this.#tests.show(runState);
    }
  }

  /** Switches tabs. A reader who had scrolled into a tab comes back to the same place in it. */
  #choose(index) {
    if (index === this.#tab) return;
    const top = Math.min(scrollY, this.#tabsTop);
    this.#depths[this.#tab] = scrollY - top;
    this.#tab = index;
    this.draw({ mayFollow: false });
    scrollTo(0, this.#depths[index] ? this.#tabsTop + this.#depths[index] : top);
  }

  get #tabsTop() {
    const { node } = this.#question;
    return node.offsetTop + node.offsetHeight;
  }

  #jumpToQuestion() {
    this.#jumpedFrom = { tab: this.#tab, depth: scrollY - this.#tabsTop };
    this.#question.node.firstChild.focus();
  }

  #backFromQuestion() {
    const { tab, depth } = this.#jumpedFrom;
    this.#jumpedFrom = null;
    this.#parts.back.hidden = true;
    this.#choose(tab);
    this.#tabs[tab].focus({ preventScroll: true });
    scrollTo(0, this.#tabsTop + depth);
  }

  #chooseScope(scope) {
    this.#chosenScope = scope;
    this.onScopeChange();
  }

  #onAnswered() {
    this.#jumpedFrom = null;
    this.#parts.back.hidden = true;
    if (!this.node.isConnected) return;
    this.#choose(0);
    this.#tabs[0].focus();
  }

  /** Why the run ended, where its verdict does not say. A run that could not start has no event for it. */
  #outcome() {
    const { run, runState: { ended } } = this;
    if (run.status !== "ended" || !run.reason || VERDICT_REASONS.includes(run.reason)) return null;
    const [title, tone] = endLabel(run.reason, run.verdict, run.evidence_level, run.expired);
    const unsent = (run.undelivered ?? []).map((text) => el("div.user", el("div.label", "Not sent to the model"), el("p", text)));
    return el(`div.end.outcome.${tone}`, el("strong", title), el("p", run.report?.text ?? ended?.text), unsent);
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
}

