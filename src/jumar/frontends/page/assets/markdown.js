// Builds elements from the Markdown trees that markdown.py makes.

const PLAIN_TAGS = new Set(["p", "em", "strong", "s", "code", "pre", "blockquote", "ul", "li", "br", "hr", "thead", "tbody", "tr"]);
const SAFE_LINK = /^(https?:\/\/|mailto:)/i;

/** A model's text. Without a tree it is shown as it was written. */
function prose(text, tree) {
  return el("div.prose", tree ? tree.map(markdownNode) : el("p", text.trim()));
}

function markdownNode(node) {
  if (typeof node === "string") return node;
  const { tag } = node;
  const children = node.children.map(markdownNode);
  if (PLAIN_TAGS.has(tag)) return el(tag, children);
  if (/^h\d$/.test(tag)) return el(tag <= "h2" ? "h3" : "h4", children); // below the page's own headings
  switch (tag) {
    case "ol":
      return el("ol", { start: Number(node.start ?? 1) }, children);
    case "table":
      return el("div.wide", el("table", children));
    case "th":
    case "td":
      return el(node.style?.endsWith("right") ? `${tag}.right` : tag, children);
    case "a":
      return markdownLink(node.href, children);
    case "img": // never loaded: its address could carry data away
      return markdownLink(node.src, ["Image: ", children]);
    default:
      return children;
  }
}

/** A link that says where it leads. Any address but the web's or mail's is only shown. */
function markdownLink(href, children) {
  if (!SAFE_LINK.test(href) || !URL.canParse(href)) return [children, " (", el("code", href), ")"];
  const link = el("a", { href, title: href, target: "_blank", rel: "noopener noreferrer" }, children);
  const place = link.host || link.pathname;
  const showsPlace = link.textContent === href && !link.username;
  return [link, !showsPlace && el("span.quiet", ` (${place})`)];
}

