// Colours Hog and HogQL under a plain textarea, and marks the place that the server's error names.

const KEYWORDS = {
  hog: "let fun if else while for in return try catch finally throw and or not like ilike contains true false null",
  sql: `select distinct from where prewhere group by order having limit offset as and or not in is like ilike between
    join left right inner full cross array on using with union all case when then else end asc desc interval over
    partition true false null`,
};
const TOKEN = new RegExp(
  [
    /(?<comment>(?:\/\/|--|#).*|\/\*[^]*?(?:\*\/|$))/,
    /(?<string>f?'(?:[^'\\]|\\[^])*'?)/,
    /(?<number>\d[\w.]*)/,
    /(?<property>\$\w+)/,
    /(?<name>[A-Za-z_]\w*)/,
    /\s+|[^]/u,
  ].map((pattern) => pattern.source).join("|"),
  "gu",
);

function* tokens(source, keywords) {
  for (const { 0: text, index, groups } of source.matchAll(TOKEN)) {
    let kind = Object.keys(groups).find((name) => groups[name]);
    if (kind === "name") {
      const isKeyword = keywords.has(text.toLowerCase()) && source[index - 1] !== ".";
      kind = isKeyword ? "keyword" : source[index + text.length] === "(" && "call";
    }
    yield { text, kind };
  }
}

function span(className, text = "") {
  return Object.assign(document.createElement("span"), { className, textContent: text });
}

function paint(view, source, keywords, fault) {
  const lines = [span("line")];
  let column = 1;
  for (const { text, kind } of tokens(source, keywords)) {
    text.split("\n").forEach((piece, position) => {
      if (position) {
        lines.push(span("line"));
        column = 1;
      }
      const end = column + [...piece].length;
      const atFault = fault?.line === lines.length && column <= fault.column && fault.column < end;
      lines.at(-1).append(kind || atFault ? span(atFault ? "at-fault" : `token-${kind}`, piece) : piece);
      column = end;
    });
  }
  if (fault) lines[fault.line - 1]?.classList.add("wrong");
  view.replaceChildren(...lines);
}

function faultOf(area) {
  const place = document.getElementById(area.dataset.error)?.textContent.match(/line (\d+), column (\d+)/);
  return place && { line: +place[1], column: +place[2] };
}

function keepIndent(event) {
  if (event.key !== "Enter" || event.isComposing || event.metaKey || event.ctrlKey) return;
  const line = event.target.value.slice(0, event.target.selectionStart).split("\n").at(-1);
  event.preventDefault();
  // Unlike setting the value, this keeps the browser's undo history.
  document.execCommand("insertText", false, `\n${line.match(/^[ \t]*/)[0]}${line.endsWith("{") ? "    " : ""}`);
}

for (const area of document.querySelectorAll("textarea[data-language]")) {
  const keywords = new Set(KEYWORDS[area.dataset.language].split(/\s+/));
  const view = Object.assign(document.createElement("pre"), { ariaHidden: "true" });
  const paintWithFault = () => paint(view, area.value, keywords, faultOf(area));
  area.after(view);
  area.addEventListener("input", () => paint(view, area.value, keywords));
  area.addEventListener("keydown", keepIndent);
  document.addEventListener("swapped", paintWithFault);
  paintWithFault();
}
