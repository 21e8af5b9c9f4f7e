// Keeps a page up to date: fetches it again every few seconds, and patches its <main>.
// Only what has changed is replaced, so the focus, the scroll position and an open dialog stay.

const SHORTEST_PAUSE_MS = 2000;
const PAUSE_PER_FETCH_TIME = 5; // a page that is costly to make is fetched less often
const TIMEOUT_MS = 10000;

// A form's `id` property is its input named "id", if it has one, so this reads the attribute.
function isSameKind(element, node) {
  if (element.nodeName !== node.nodeName) return false;
  return element.getAttribute("id") === node.getAttribute("id");
}

function hasSameAttributes(one, other) {
  return one.cloneNode().isEqualNode(other.cloneNode()); // these clones have no children
}

// Pairs each child of `fresh` with the first unused element of `old` that has its tag and its id.
// `kept` is null for text, and for an element that is new.
function pairChildren(old, fresh) {
  const unused = [...old.children];
  return [...fresh.childNodes].map((node) => {
    const place = unused.findIndex((element) => isSameKind(element, node));
    const kept = place < 0 ? null : unused.splice(place, 1)[0];
    return { kept, node };
  });
}

// Makes the element `old` look like `fresh`.
function patch(old, fresh) {
  if (old.isEqualNode(fresh)) return;
  // An open dialog keeps its question, or its button would do something that was never asked.
  if (old.matches(":popover-open")) return;
  if (!hasSameAttributes(old, fresh)) {
    old.replaceWith(fresh);
    return;
  }

  const pairs = pairChildren(old, fresh);
  const keptElements = new Set(pairs.map((pair) => pair.kept));
  for (const child of [...old.childNodes]) {
    if (!keptElements.has(child)) child.remove();
  }
  pairs.forEach(({ kept, node }, place) => {
    const wanted = kept ?? node;
    const present = old.childNodes[place] ?? null;
    if (wanted !== present) old.insertBefore(wanted, present);
    if (kept) patch(kept, node);
  });
}

async function update() {
  const outageNotice = document.getElementById("lost");
  const started = performance.now();
  try {
    if (!document.hidden) {
      const reply = await fetch(location.href, { signal: AbortSignal.timeout(TIMEOUT_MS) });
      if (reply.status === 401) {
        location.reload(); // the session has ended, so this shows the login page
        return;
      }
      const fresh = new DOMParser().parseFromString(await reply.text(), "text/html");
      if (reply.ok) patch(document.querySelector("main"), fresh.querySelector("main"));
      outageNotice.hidden = reply.ok;
    }
  } catch {
    outageNotice.hidden = false;
  }
  // A failed fetch may have waited for its timeout, which says nothing of the page's cost.
  const fetchTime = outageNotice.hidden ? performance.now() - started : 0;
  setTimeout(update, Math.max(SHORTEST_PAUSE_MS, PAUSE_PER_FETCH_TIME * fetchTime));
}

setTimeout(update, SHORTEST_PAUSE_MS);
