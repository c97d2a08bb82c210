// The served page: the list of runs, and one run followed as it happens.

const POLL_MS = 3000;
const RUNS_PER_PAGE = 50;

/** Streams one run's events into its view. */
class RunFollower {
  #stop = new AbortController();
  #sleeper = new Sleeper();
  #filesAt = -1;
  #fetchingFiles = false;
  #due = false;

  /** `host` has the callbacks `status`, `problem` and `show`. */
  constructor(client, id, host) {
    Object.assign(this, { client, id, host });
    const post = (path, body) => client.json(`runs/${id}/${path}`, body).finally(() => this.#sleeper.wake());
    this.view = new RunView({
      answer: (question, decision, feedback) => post(`questions/${question}/answer`, { decision, feedback }),
      interrupt: () => post("interrupt", {}).catch((error) => host.problem(error.message)),
    });
    this.#follow();
  }

  stop() {
    this.#stop.abort();
    this.#sleeper.wake();
  }

  /** The service ends a stream when its run pauses or ends. Another client may resume it, so reconnect. */
  async #follow() {
    const { signal } = this.#stop;
    for (let failures = 0; !signal.aborted; ) {
      try {
        await this.client.stream(this.id, this.view.runState.lastId, signal, (name, data) => {
          failures = 0;
          this.#onEvent(name, data);
        });
        const idle = ["paused", "ended"].includes(this.view.run?.status);
        await this.#sleeper.sleep(idle ? POLL_MS : 500);
      } catch (error) {
        if (signal.aborted) return;
        if (error.status === 404) return this.host.show(el("p.empty", error.message));
        this.host.problem(`${error.status ? error.message : "The connection was lost."} Reconnecting…`);
        await this.#sleeper.sleep(Math.min(250 * 2 ** failures++, 8000));
      }
    }
  }

  #onEvent(name, data) {
    const { view } = this;
    if (this.#stop.signal.aborted) return;
    if (name === "status") {
      const first = !view.run;
      view.run = data;
      this.host.status(data);
      if (first) {
        view.draw();
        this.host.show(view.node);
      }
    } else if (name !== "progress") {
      view.runState.add(data);
      view.doing = "";
    } else if (data.kind === "text" || data.kind === "thinking") {
      view.doing = (view.doing + data.text).slice(-4000);
    } else if (data.kind === "output") {
      view.doing = data.tail.trimEnd().split("\n").slice(-5).join("\n") + "\n";
    } else {
      view.doing = data.kind === "retrying" ? `Trying the model again: ${data.reason}\n` : `${data.label}…\n`;
    }
    this.#drawSoon();
  }

  #drawSoon() {
    if (this.#due || !this.view.run) return;
    this.#due = true;
    setTimeout(() => {
      this.#due = false;
      if (this.#stop.signal.aborted) return;
      this.view.draw();
      this.#fetchFiles();
    }, 50);
  }

  async #fetchFiles() {
    const { filesAt } = this.view.runState;
    if (this.#fetchingFiles || filesAt === this.#filesAt) return;
    this.#fetchingFiles = true;
    try {
      this.view.files = filesAt ? (await this.client.json(`runs/${this.id}/diff`)).files : [];
      this.#filesAt = filesAt;
      this.#drawSoon();
    } catch (error) {
      this.view.files = null; // an old diff must not be mistaken for the current one
      if (!this.#stop.signal.aborted) this.host.problem(`The changes cannot be loaded. ${error.message}`);
    }
    await new Sleeper().sleep(1000);
    this.#fetchingFiles = false;
    this.#drawSoon();
  }
}

/** The list of runs, beside the selected run. */
class Dashboard {
  #follower = null;
  #limit = RUNS_PER_PAGE;
  #links = new Map();
  #sleeper = new Sleeper();
  #closed = false;
  #status = "";
  #list = el("ol");
  #none = el("p.empty", { hidden: "" }, "There are no runs yet. Start one with POST /v1/runs.");
  #older = el("button.more", { hidden: "", click: () => this.#showOlder() }, "Show older runs");
  #main = el("main", { tabindex: -1 });
  #problem = el("p.problem", { role: "status" });
  #spoken = el("p.unseen", { role: "status" });

  constructor(client, signOut) {
    this.client = client;
    const skip = el("button.skip", { click: () => this.#main.focus() }, "Skip to the run");
    const top = el("div.top", brand(), el("button.plain", { click: () => signOut() }, "Sign out"));
    const nav = el("nav", { "aria-label": "Runs" }, top, this.#list, this.#none, this.#older);
    this.node = el("div.dashboard", skip, nav, this.#main, this.#problem, this.#spoken);
    this.#poll();
  }

  open(id) {
    this.#follower?.stop();
    this.#follower = id ? new RunFollower(this.client, id, this) : null;
    this.node.classList.toggle("has-run", Boolean(id));
    document.title = "jumar";
    this.show(el("p.empty", id ? "Loading…" : "Choose a run."));
    for (const [each, link] of this.#links) link.ariaCurrent = each === id ? "page" : null;
    if (id) this.#main.focus({ preventScroll: true });
    scrollTo(0, 0);
  }

  close() {
    this.#closed = true;
    this.#follower?.stop();
  }

  show(node) {
    fill(this.#main, el("a.back", { href: "#/" }, "‹ All runs"), node);
  }

  problem(text) {
    redraw(this.#problem, [text], () => text);
  }

  status(run) {
    const status = run.question ? questionTitle(run.question) : statusBadge(run).textContent;
    this.problem("");
    if (status !== this.#status) this.#sleeper.wake();
    redraw(this.#spoken, [(this.#status = status)], () => status);
  }

  #showOlder() {
    this.#limit += 2 * RUNS_PER_PAGE;
    this.#sleeper.wake();
  }

  async #poll() {
    for (let first = true; !this.#closed; await this.#sleeper.sleep(POLL_MS), first = false) {
      if (document.hidden && !first) continue;
      try {
        const runs = [];
        let next = null;
        do {
          const page = await this.client.json(`runs?limit=${Math.min(this.#limit, 1000)}${next ? `&before=${next}` : ""}`);
          runs.push(...page.runs);
          next = page.next;
        } while (next && runs.length < this.#limit);
        this.#drawList(runs, next);
        if (!this.#follower) this.problem("");
      } catch (error) {
        if (!this.#follower) this.problem(`${error.message} Trying again…`);
      }
    }
  }

  #drawList(runs, next) {
    const links = new Map(runs.map(({ id }) => [id, this.#links.get(id) ?? el("li", el("a", { href: `#/runs/${id}` })).firstChild]));
    for (const [id, link] of this.#links) if (!links.has(id)) link.parentNode.remove();
    runs.forEach((run, index) => {
      const link = links.get(run.id);
      const status = statusBadge(run.waits_for ? { status: "paused" } : run);
      redraw(link, [run.title, status.textContent], () => [
        el("span.title", oneLine(run.title) || "Untitled"),
        el("span.under", status, el("span.aside", `${run.workspace.split("/").pop()} · ${shortDate(run.created_at)}`)),
      ]);
      link.ariaCurrent = run.id === this.#follower?.id ? "page" : null;
      // An item that is in its place stays there, and so keeps the focus.
      if (this.#list.children[index] !== link.parentNode) this.#list.insertBefore(link.parentNode, this.#list.children[index]);
    });
    [this.#links, this.#none.hidden, this.#older.hidden] = [links, runs.length > 0, !next];
  }
}

function shortDate(at) {
  const date = new Date(at * 1000);
  const today = date.toDateString() === new Date().toDateString();
  return date.toLocaleString([], today ? { timeStyle: "short" } : { month: "short", day: "numeric" });
}

