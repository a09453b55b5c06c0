// Shows times in the reader's zone, and keeps a list of jobs or studies up to date.

const BUSY_MS = 500;
const IDLE_MS = 2000;
const clock = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "short" });

function localiseTimes(root) {
  for (const time of root.querySelectorAll("time")) {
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

async function refresh(list) {
  const response = await fetch(location.href);
  if (response.status >= 500) throw new Error(response.statusText);
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  const fresh = page.getElementById(list.id);
  // The session has ended, or a study has become its report.
  if (!fresh) return location.reload();
  localiseTimes(fresh);
  update(list, fresh);
}

async function keepLive() {
  for (let list; (list = document.querySelector("[data-live]")); ) {
    const pause = list.querySelector(".queued, .running") ? BUSY_MS : IDLE_MS;
    await new Promise((resume) => setTimeout(resume, pause));
    if (document.hidden) continue;
    const answered = await refresh(list).then(() => true, () => false);
    document.getElementById("offline").hidden = answered;
  }
}

localiseTimes(document);
keepLive();
