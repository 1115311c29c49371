// Filters the transcript as the reader types. It reads text, and never writes markup.
"use strict";
const MAX_HIGHLIGHTS = 2000;
const query = document.getElementById("query");
const found = document.getElementById("found");
const whole = found.textContent;
const messages = [...document.querySelectorAll("article")].map((article) => ({
  article,
  texts: [...article.querySelectorAll(".text, summary b")].flatMap((part) => [...part.childNodes]),
}));
const unfolded = [];

function search() {
  const words = query.value.split(/\s+/).filter(Boolean);
  const patterns = words.map((word) => new RegExp(word.replace(/[\\^$.*+?()[\]{}|/]/g, "\\$&"), "giu"));
  const ranges = [];
  let count = 0;
  for (const details of unfolded.splice(0)) details.open = false;
  for (const { article, texts } of messages) {
    article.hidden = !patterns.every((pattern) => texts.some((text) => text.data.search(pattern) >= 0));
    if (article.hidden) continue;
    count += 1;
    for (const text of texts) {
      for (const pattern of patterns) {
        for (const match of text.data.matchAll(pattern)) {
          if (ranges.length >= MAX_HIGHLIGHTS) break;
          const [startOffset, endOffset] = [match.index, match.index + match[0].length];
          ranges.push(new StaticRange({ startContainer: text, endContainer: text, startOffset, endOffset }));
          const details = text.parentElement.closest("details");
          if (details && !details.open) {
            details.open = true;
            unfolded.push(details);
          }
        }
      }
    }
  }
  CSS.highlights?.set("found", new Highlight(...ranges));
  document.body.classList.toggle("searching", words.length > 0);
  found.textContent = words.length ? `${count.toLocaleString("en")} of ${whole}` : whole;
}

function reveal() {
  const target = document.getElementById(location.hash.slice(1));
  if (target instanceof HTMLDetailsElement) target.open = true;
  if (target?.matches("article") && query.value) {
    query.value = "";
    search();
    target.scrollIntoView();
  }
}

query.hidden = false;
query.addEventListener("input", search);
addEventListener("hashchange", reveal);
reveal();
