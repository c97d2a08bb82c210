// The timeline's rows, except for tool calls and subagents.

const QUESTIONS = new Map([
  ["tool", "Allow this?"],
  ["network", "Allow this host?"],
  ["plan", "Go ahead with this plan?"],
  ["review", "Accept this work?"],
]);
/** The ends of a turn whose text is the model's own answer. */
const VERDICT_REASONS = ["done", "check_failed", "unverified", "denied"];
/** What the model asks, if the question is about a call to AskUserQuestion. */
function userQuestions({ call }) {
  const { questions, answers } = (call?.name === "AskUserQuestion" && call.arguments) || {};
  return !answers && Array.isArray(questions) ? questions : null;
}
const questionTitle = (question) => (userQuestions(question) ? "The agent has a question" : QUESTIONS.get(question.kind)) ?? "Proceed?";
const checkPassed = (run) => run.exit_code === 0 && !run.timed_out;
const subjectView = ({ kind, subject }, markdown) =>
  kind === "plan" || kind === "review" ? prose(subject, markdown?.text) : el("pre.whole", markInvisible(subject));
const output = (text) => el("pre", { tabindex: 0 }, text);

/** Shows what an edit would change, since its subject is only a path. A review's diff has its own tab. */
function changeView({ kind, diff, call }) {
  if (kind !== "tool" || !["Edit", "Write", "NotebookEdit"].includes(call?.name)) return null;
  return diff ? new DiffView().show(diffLines(diff)) : output(JSON.stringify(call.arguments, null, 2));
}

function checkSummary(run) {
  const count = (status) => (run.report?.tests ?? []).filter((test) => test.status === status).length;
  const parts = ["passed", "failed", "skipped"].filter(count).map((status) => `${number(count(status))} ${status}`);
  return run.timed_out ? "timed out" : parts.join(", ") || `exit code ${run.exit_code}`;
}

/** How a turn ended, as a text and a tone. */
function endLabel(reason, verdict, level, expired) {
  if (expired && reason === "rejected") return ["Expired", "wait"];
  if (["done", "check_failed", "unverified"].includes(reason)) return verdictLabel(verdict, level);
  return [capitalize(reason), ["interrupted", "rejected", "stopped"].includes(reason) ? "plain" : "bad"];
}

const replyText = (answer) => [...Object.values(answer.arguments?.answers ?? {}), answer.message].filter(Boolean).join("; ");

/** What became of a question, as a text and a tone. */
function answerLabel(question, answer, askedAgain) {
  if (!answer) return ["Not answered", "wait"];
  if (answer.expired) return ["Nobody answered in time", "wait"];
  if (userQuestions(question)) return [replyText(answer) ? "Answered" : "Left to the agent", "plain"];
  if (answer.approved) return askedAgain ? ["Approved, but asked again", "wait"] : ["Approved", "good"];
  return [answer.message && question.kind === "review" ? "Sent back" : "Denied", "bad"];
}

function noteText(event) {
  switch (event.type) {
    case "notice":
      return event.text;
    case "job_ended":
      return `${event.job} (${event.command}): ${event.status}${event.exit_code ? ` with exit code ${event.exit_code}` : ""}.`;
    case "compacted":
      return `The context was compacted (${event.step}).`;
    case "cleared":
      return "The context was cleared.";
    case "remembered":
      return `Remembered: ${event.saved.map((fact) => fact.text).join(" ")}`;
    case "repair_tried":
      return `${event.kept ? "Kept" : "Rejected"} ${event.change || "a rewrite"} in ${event.function}: ${event.reason}`;
    case "rewound":
      return `${capitalize(event.kind)} to event ${event.checkpoint}.`;
    case "hook_ran":
      return `Hook ${event.hook} (${event.event}): ${event.outcome}. ${event.reason ?? ""}`;
  }
}

function fileNames(deltas) {
  // A byte that is not UTF-8 is stored as NUL and two hex digits.
  const names = deltas.slice(0, 8).map(({ name, after }) =>
    el("code", markInvisible(name.replaceAll("\0", "\\x"), INVISIBLE_IN_NAMES), isSymlink(after) && " (symlink)"),
  );
  return [names, deltas.length > names.length && `and ${number(deltas.length - names.length)} more`];
}

const ROWS = {
  user: ({ text, event }) => el("div.user", el("div.label", "User", el("span.aside", formatDate(event.at))), el("p", text)),
  text: ({ text, event }) => prose(text, event.markdown?.text),
  thought: ({ text, event }) => fold(".step", el("span.name.quiet", "Thinking"), () => prose(text, event.markdown?.thinking)),
  plan: ({ event }) => fold(".step", el("span.name", capitalize(event.kind)), () => prose(event.text, event.markdown?.text)),
  feedback: ({ event }) => fold(".step", el("span.name", "Told the model"), () => output(event.text)),
  note: ({ event }) => el(`p.note${event.type === "notice" || event.status === "failed" ? ".warning" : ""}`, noteText(event)),

  files: ({ event, deltas }) =>
    el("p.note.changed", event.author === "user" ? "Changed outside the run" : "Changed", fileNames(deltas)),

  check({ event: { phase, run } }) {
    const summary = [
      el("span.name", { baseline: "First check", rerun: "Check again" }[phase] ?? "Check"),
      el("span.subject", badge(checkSummary(run), checkPassed(run) ? "good" : "bad")),
      el("span.aside", duration(run.seconds)),
    ];
    return fold(".step", summary, () => output(run.output || "(no output)"));
  },

  question({ event: { question, markdown }, answer, askedAgain }) {
    const summary = [
      el("span.name", questionTitle(question)),
      el("span.subject", badge(...answerLabel(question, answer, askedAgain))),
    ];
    return [
      fold(".step", summary, () => [el("p.note", question.reason), subjectView(question, markdown)]),
      answer && replyText(answer) && !answer.expired && el("div.user", el("div.label", "Reply"), el("p", replyText(answer))),
    ];
  },

  end({ event: { reason, text, judgement }, expired }) {
    const [title, tone] = endLabel(reason, judgement.verdict, judgement.evidence?.level, expired);
    if (reason === "rejected") return el(`div.end.${tone}`, el("strong", title), el("p", text));
    const stoppedShort = !VERDICT_REASONS.includes(reason);
    const evidence = judgement.verdict !== "failed" && judgement.evidence && evidenceView(judgement.evidence);
    return el(`div.end.${tone}`, el("strong", title), stoppedShort && el("p", text), el("p", judgement.reason), evidence);
  },
};

