// Comforts only: every form also works without this.

// Says that a slow form is on its way, and keeps it from being sent twice.
document.addEventListener("submit", (event) => {
  const form = event.target;
  if (form.getAttribute("aria-busy")) return event.preventDefault();
  const message = event.submitter?.dataset.busy;
  if (!message) return;
  form.setAttribute("aria-busy", "true");
  const toast = Object.assign(document.createElement("p"), { className: "working", role: "status" });
  document.body.append(toast);
  toast.textContent = message;
  const restore = () => {
    form.removeAttribute("aria-busy");
    toast.remove();
  };
  addEventListener("pageshow", restore, { once: true });
  addEventListener("keydown", (key) => key.key === "Escape" && restore());
});

document.addEventListener("change", ({ target }) => {
  if (target.matches("[data-submit]") && target.files?.length !== 0) {
    target.form.requestSubmit(document.getElementById(target.dataset.submit));
  }
});

// What the page shows of a reading is out of date from the first key that is pressed.
document.addEventListener("input", ({ target }) => {
  if (!target.closest("[data-submit], [data-unchecked]")) target.form?.classList.add("changed");
});

document.addEventListener("click", ({ target }) => {
  for (const menu of document.querySelectorAll(".menu[open]")) {
    if (!menu.querySelector("summary").contains(target)) menu.open = false;
  }
});

document.querySelector("[aria-invalid]")?.focus();
