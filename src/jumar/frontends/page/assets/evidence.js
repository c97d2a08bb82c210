// The evidence: how far the tests prove the change.

const VERIFIED_HEADLINES = new Map([
  ["proven", "Verified and proven"],
  ["covered", "Verified, but only covered"],
  ["none", "Verified, but with no evidence"],
  ["unknown", "Verified, but the evidence is unknown"],
]);
const MAX_FINDINGS = 8;

/** A verdict as a text and a tone. Only a proven pass is green. */
function verdictLabel(verdict, level) {
  if (verdict !== "verified") return [capitalize(verdict), verdict === "failed" ? "bad" : "plain"];
  return [VERIFIED_HEADLINES.get(level) ?? "Verified", level === "proven" ? "good" : "wait"];
}

function findingText({ path, first_line, last_line, text = "" }) {
  return `${path}:${first_line}${last_line > first_line ? `-${last_line}` : ""} ${text}`.trimEnd();
}

function evidenceView({ level, reason, suspicious = [], failing_on_old_code = [], untested = [], unnoticed = [], left_out = [] }) {
  const row = (title, lines) => {
    const more = lines.length - MAX_FINDINGS;
    const shown = lines.slice(0, MAX_FINDINGS).map((line) => el("dd", line));
    return lines.length && [el("dt", title), shown, more > 0 && el("dd", `and ${number(more)} more`)];
  };
  return el("dl.evidence",
    row("Evidence", [`${capitalize(level)}. ${reason}`]),
    row("Games the tests", suspicious.map(findingText)),
    row("Fails on old code", failing_on_old_code),
    row("No test runs", untested.map(findingText)),
    row("Tests still pass", unnoticed.map(findingText)),
    row("Not measured", left_out));
}

