// Follows one run of the service as it happens.

const POLL_MS = 3000;

/** Streams one run's events into its view. */
class RunFollower {
  #stop = new AbortController();
  #sleeper = new Sleeper();
  #filesSleeper = new Sleeper();
  #fetchingFiles = false;
  #due = false;

  /** `host` has the callbacks `status`, `problem` and `show`. The view may have followed the run before. */
  constructor(client, id, view, host) {
    Object.assign(this, { client, id, view, host });
    view.onScopeChange = () => this.#drawSoon();
    this.#follow();
  }

  wake() {
    this.#sleeper.wake();
  }

  stop() {
    this.#stop.abort();
    this.wake();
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
      if (data.status !== "running") this.#filesSleeper.wake();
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
    const { view } = this;
    const { scope, filesVersion } = view;
    if (this.#fetchingFiles || filesVersion === view.loadedVersion) return;
    this.#fetchingFiles = true;
    let failed = false;
    try {
      const { files } = view.runState.filesAt ? await this.client.json(`runs/${this.id}/diff?scope=${scope}`) : { files: [] };
      if (this.#stop.signal.aborted) return;
      Object.assign(view, { files, loadedVersion: filesVersion });
      view.draw();
    } catch (error) {
      if (this.#stop.signal.aborted) return;
      failed = true;
      Object.assign(view, { files: null, loadedVersion: null }); // an old diff must not be mistaken for the current one
      this.host.problem(`The changes cannot be loaded. ${error.message}`);
    }
    // A run that is working changes files often. A question ends the wait.
    if (failed || view.run.status === "running") await this.#filesSleeper.sleep(1000);
    this.#fetchingFiles = false;
    this.#drawSoon();
  }
}

