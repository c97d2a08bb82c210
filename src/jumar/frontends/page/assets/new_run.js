// The form that starts a run.

class NewRunForm {
  #client;
  #loaded = false;
  #key = null;
  #prompt = el("textarea", { rows: 5, required: "", placeholder: "Fix the failing tests" });
  #workspace = el("input", { list: "roots", required: "", autocomplete: "off", spellcheck: false });
  #roots = el("datalist", { id: "roots" });
  #model = el("select");
  #check = el("select");
  #review = el("input", { type: "checkbox", checked: "" });
  #plan = el("input", { type: "checkbox" });
  #error = el("p.error", { role: "alert" });
  #start = el("button.primary", "Start");

  constructor(client) {
    this.#client = client;
    keepDraft(this.#prompt, "prompt");
    const listeners = { submit: (event) => this.#submit(event), input: () => (this.#key = null) };
    this.node = el("form.new-run", listeners,
      el("h1", "Start a run"),
      el("label", "Task", this.#prompt),
      el("label", "Directory", this.#workspace), this.#roots,
      el("label", { hidden: "" }, "Model", this.#model),
      el("label", { hidden: "" }, "Check", this.#check),
      el("label.tick", this.#review, "Review the work before it is accepted"),
      el("label.tick", this.#plan, "Make a plan first"),
      this.#error,
      el("div.buttons", this.#start));
  }

  /** Offers what the operator allows. */
  async load() {
    if (this.#loaded) return;
    try {
      const { roots, models, checks } = await this.#client.json("service");
      this.#loaded = true;
      this.#workspace.value ||= roots[0];
      fill(this.#roots, roots.map((value) => el("option", { value })));
      for (const [select, values] of [[this.#model, models], [this.#check, checks]]) {
        fill(select, el("option", { value: "" }, "Default"), values.map((value) => el("option", { value }, value)));
        select.parentNode.hidden = !values.length;
      }
    } catch (error) {
      fill(this.#error, error.message);
    }
  }

  async #submit(event) {
    event.preventDefault();
    const start = {
      prompt: this.#prompt.value,
      workspace: this.#workspace.value,
      model: this.#model.value || null,
      check: this.#check.value || null,
      review: this.#review.checked,
      plan: this.#plan.checked,
    };
    // With the same key, a second press or a retry after a lost answer starts no second run.
    this.#key ??= crypto.getRandomValues(new Uint32Array(4)).join("-");
    fill(this.#error);
    try {
      const run = await this.#client.json("runs", start, { "idempotency-key": this.#key });
      clearDraft(this.#prompt, "prompt");
      location.hash = `#/runs/${run.id}`;
    } catch (error) {
      fill(this.#error, error.message);
    }
  }
}

