// Shows the saved run, or else signs in to the service.

const TOKEN_KEY = "jumar-token";
const brand = () => el("span.brand", "jumar");

function showSaved({ run, events, files, turn_files }) {
  const view = new RunView(run.id, null);
  const { runState } = view;
  for (const event of events) runState.add(event);
  const paused = runState.ended?.reason === "paused";
  let status = paused ? "paused" : "ended";
  if (!runState.ended || (paused && !runState.waiting)) status = "unfinished";
  view.run = {
    ...run,
    status,
    reason: runState.ended?.reason,
    verdict: runState.ended?.judgement.verdict,
    evidence_level: runState.ended?.judgement.evidence?.level,
    expired: runState.rows.findLast((row) => row.kind === "end")?.expired,
    question: paused && runState.waiting ? { id: runState.waiting.id, ...runState.waiting.question } : null,
  };
  view.onScopeChange = () => {
    view.files = view.scope === "turn" ? (turn_files ?? files) : files;
    view.loadedVersion = view.filesVersion;
    view.draw();
  };
  view.onScopeChange();
  fill(document.body, el("main.saved", el("div.top", brand(), el("span.aside", "Saved copy")), view.node));
}

function showService() {
  let dashboard = null;

  function signIn(token) {
    dashboard?.close();
    if (!/^[!-~]+$/.test(token)) return signOut("That is not a token.");
    stored((storage) => storage.setItem(TOKEN_KEY, token));
    const made = new Dashboard(new ApiClient(token, () => dashboard === made && signOut("The service refused that token.")), signOut);
    fill(document.body, (dashboard = made).node);
    route();
  }

  function signOut(error) {
    dashboard?.close();
    dashboard = null;
    stored((storage) => storage.removeItem(TOKEN_KEY));
    const input = el("input", { id: "token", type: "password", autocomplete: "off", required: "" });
    const submit = (event) => (event.preventDefault(), signIn(input.value.trim()));
    document.title = "jumar";
    fill(document.body, el("main.gate", el("form", { submit },
      el("h1", brand()),
      el("label", { for: "token" }, "Token"),
      input,
      el("p.note", el("code", "jumar serve"), " prints its token's location when it starts. This tab keeps it until you close it."),
      el("p.error", { role: "alert" }, error),
      el("button.primary", "Sign in"))));
    input.focus();
  }

  function route() {
    const given = new URLSearchParams(location.hash.slice(1).replaceAll("+", "%2B")).get("token");
    if (given !== null) {
      history.replaceState(null, "", "#/"); // keep the token out of the address bar and the history
      return signIn(given);
    }
    dashboard?.open(/^#\/runs\/([\w-]+)$/.exec(location.hash)?.[1], location.hash === "#/new");
  }

  history.scrollRestoration = "manual"; // each run keeps its own place
  addEventListener("hashchange", route);
  const token = stored((storage) => storage.getItem(TOKEN_KEY));
  if (location.hash.startsWith("#token=")) route();
  else if (token) signIn(token);
  else signOut();
}

const saved = document.getElementById("saved");
if (saved) showSaved(JSON.parse(saved.textContent));
else showService();
