// Keeps a page true. Only what has changed is replaced, so the focus and an open dialog stay.
const key = (node) => `${node.nodeName}#${node.id ?? ""}`;

function patch(old, fresh) {
  // An open dialog goes on asking what it asked, or its button would do something else.
  if (old.isEqualNode(fresh) || old.matches(":popover-open")) return;
  if (!old.cloneNode().isEqualNode(fresh.cloneNode())) return old.replaceWith(fresh);
  const spare = [...old.children];
  const pairs = [...fresh.childNodes].map((node) => {
    const place = spare.findIndex((other) => key(other) === key(node));
    return [place < 0 ? null : spare.splice(place, 1)[0], node];
  });
  for (const node of [...old.childNodes]) {
    if (!pairs.some(([kept]) => kept === node)) node.remove();
  }
  pairs.forEach(([kept, node], place) => {
    const there = old.childNodes[place] ?? null;
    if (!kept || kept !== there) old.insertBefore(kept ?? node, there);
    if (kept) patch(kept, node);
  });
}

async function follow() {
  const lost = document.getElementById("lost");
  const started = performance.now();
  try {
    if (!document.hidden) {
      const reply = await fetch(location.href, { signal: AbortSignal.timeout(10000) });
      if (reply.status === 401) return location.reload();
      const fresh = new DOMParser().parseFromString(await reply.text(), "text/html");
      if (reply.ok) patch(document.querySelector("main"), fresh.querySelector("main"));
      lost.hidden = reply.ok;
    }
  } catch {
    lost.hidden = false;
  }
  // A page that is costly to make is asked for less often.
  const took = lost.hidden ? performance.now() - started : 0;
  setTimeout(follow, Math.max(2000, 5 * took));
}

setTimeout(follow, 2000);
