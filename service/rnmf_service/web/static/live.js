// Shows times in the reader's zone, and keeps jobs and studies up to date.

const BUSY_MS = 700;
const IDLE_MS = 4000;
const UNFINISHED = ".queued, .running";
const clock = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "short" });

function localiseTimes(root) {
  for (const time of root.querySelectorAll("time[datetime*='T']")) {
    time.textContent = clock.format(new Date(time.dateTime));
  }
}

// Replaces only what differs, so that a button keeps its focus and a click is never lost.
function update(shown, fresh) {
  if (shown.isEqualNode(fresh)) return;
  const alike = shown.cloneNode().isEqualNode(fresh.cloneNode());
  if (alike && shown.childNodes.length === fresh.childNodes.length) {
    [...fresh.childNodes].forEach((child, at) => update(shown.childNodes[at], child));
  } else {
    shown.replaceWith(fresh);
  }
}

// A row changes where it stands. None is added or taken away, as that would move the others.
function updateRows(list, fresh) {
  if (!list.querySelector("tr[id]")) return update(list, fresh);
  const top = list.querySelector("tr[id]").id;
  for (const row of fresh.querySelectorAll("tr[id]")) {
    const shown = document.getElementById(row.id);
    if (shown) update(shown, row);
    else if (row.id > top) document.getElementById("arrived").hidden = false;
  }
}

function updateSingle(single, fresh) {
  update(single, fresh);
  const report = document.querySelector("[data-follow]");
  if (report) follow(report);
}

function follow(link) {
  link.textContent = link.dataset.follow;
  link.setAttribute("aria-busy", "true");
  location.replace(link.href);
}

async function refresh(part) {
  const watched = [...part.querySelectorAll(`tr:has(${UNFINISHED})`)].map((row) => row.id);
  const response = await fetch(location.href, { headers: { "X-Poll": watched.slice(0, 100) } });
  if (response.status >= 500) throw new Error(response.statusText);
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  const fresh = page.getElementById(part.id);
  if (!fresh) return location.reload(); // The session has ended, or the job was deleted.
  localiseTimes(fresh);
  (part.id === "list" ? updateRows : updateSingle)(part, fresh);
}

async function keepLive() {
  for (let part; (part = document.querySelector("[data-live]")); ) {
    const pause = part.querySelector(UNFINISHED) ? BUSY_MS : IDLE_MS;
    await new Promise((resume) => setTimeout(resume, pause));
    if (document.hidden) continue;
    const answered = await refresh(part).then(() => true, () => false);
    document.getElementById("offline").hidden = answered;
  }
}

localiseTimes(document);
keepLive();
// A short fit may have ended before its page was opened.
const finished = location.hash === "#follow" && document.querySelector("[data-follow]");
if (finished) follow(finished);
