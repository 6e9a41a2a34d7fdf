// Keyboard shortcuts. A key activates the control that names it in data-key: the current item's, or else the page's.
// Every page also works without this script.
"use strict";

const queryAll = (selector, root = document) => [...root.querySelectorAll(selector)];
const items = queryAll("[data-item]");
const checkboxes = queryAll('input[form="bulk"]');
const TEXT_INPUT_SELECTOR = "textarea, select, input:not([type=checkbox], [type=radio])";
const FAILED_FORM_KEY = "failed form";
let current = null;
let isGoToPending = false;
let submitted = false;

function setCurrentItem(item) {
  current?.classList.remove("current");
  current = item;
  current?.classList.add("current");
}

function moveFocus(step) {
  const visible = items.filter((item) => item.checkVisibility());
  const next = visible[visible.indexOf(current) + step] ?? current;
  next?.focus({ preventScroll: true });
  next?.scrollIntoView({ block: "nearest" });
}

function activateControl(key) {
  const boundControls = queryAll("[data-key]").filter((control) => control.dataset.key === key && control.checkVisibility({ visibilityProperty: true }));
  const control = boundControls.find((c) => current?.contains(c)) ?? boundControls.find((c) => !c.closest("[data-item]"));
  const box = current?.contains(control ?? null) && current.getBoundingClientRect();
  if (box && (box.bottom < 0 || box.top > innerHeight)) moveFocus(0); // never decide what has scrolled out of sight
  else if (control?.matches(TEXT_INPUT_SELECTOR)) control.focus();
  else control?.click();
  return Boolean(control);
}

function handleInputKey(event) {
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) {
    event.target.form?.requestSubmit();
  } else if (event.key === "Escape") {
    event.target.closest("details")?.removeAttribute("open");
    (current ?? document.querySelector("main")).focus();
  }
}

function handleShortcut(event) {
  const { key } = event;
  if (isGoToPending) {
    isGoToPending = false;
    queryAll("[data-go]").find((link) => link.dataset.go === key)?.click();
  } else if (key === "g") isGoToPending = true;
  else if (key === "j" || key === "k") moveFocus(key === "j" ? 1 : -1);
  else if (event.repeat) return false; // a held key must not decide item after item
  else if (key === " " && event.target.matches("button, summary, input")) return false;
  else if (key === "/" && !document.querySelector('[data-key="/"]')) location.assign("/memories#search");
  else return activateControl(key);
  return true;
}

document.addEventListener("keydown", (event) => {
  if (event.isComposing) return;
  if (event.target.matches(TEXT_INPUT_SELECTOR)) return handleInputKey(event);
  const inDialog = document.querySelector(":popover-open") && event.key !== "?";
  if (!(event.ctrlKey || event.metaKey || event.altKey || inDialog) && handleShortcut(event)) event.preventDefault();
});

document.addEventListener("focusin", ({ target }) => setCurrentItem(target.closest("[data-item]") ?? current));

document.addEventListener("click", (event) => {
  const { target } = event;
  // The second click of a double click may arrive on the next page, where another item has moved under the pointer.
  if (event.detail > 1 && target.closest("form[method=post] button")) return event.preventDefault();
  if (target.matches("[data-back]")) {
    sessionStorage.setItem(FAILED_FORM_KEY, target.dataset.form);
    location.assign(target.dataset.back);
  }
  if (target.matches("[data-dismiss]")) target.parentElement.remove();
  // The field can take the focus only once its <details> is open, and the next key may come before the toggle event.
  const editor = target.closest(".editor > summary")?.parentElement;
  if (editor && !editor.open) {
    editor.open = true;
    const field = editor.querySelector("textarea, input:not([type=hidden])");
    field?.focus({ preventScroll: event.detail > 0 }); // scrolling would move another control under the pointer
    field?.setSelectionRange(field.value.length, field.value.length);
    event.preventDefault();
  }
});

function updateBulkControls() {
  const selectedCount = checkboxes.filter((box) => box.checked).length;
  for (const button of queryAll("#bulk button")) button.disabled = selectedCount === 0;
  for (const box of queryAll("[data-select-all]")) box.checked = selectedCount === checkboxes.length;
}

document.addEventListener("change", ({ target }) => {
  if (target.matches("[data-select-all]")) for (const box of checkboxes) box.checked = target.checked;
  if (target.dataset.mirror) for (const field of queryAll(target.dataset.mirror)) field.value = target.value;
  updateBulkControls();
});

// One submission a page, so that a key pressed twice decides once. The next page resumes at the same item.
document.addEventListener("submit", (event) => {
  if (event.target.method !== "post") return;
  if (submitted) return event.preventDefault();
  submitted = true;
  document.body.setAttribute("aria-busy", "true");
  sessionStorage.setItem(location.pathname, items.indexOf(current));
});

addEventListener("pageshow", () => {
  submitted = false;
  document.body.removeAttribute("aria-busy");
  updateBulkControls();
});

const savedIndex = Number(sessionStorage.getItem(location.pathname) ?? -1);
sessionStorage.removeItem(location.pathname);
if (savedIndex > 0) items[Math.min(savedIndex, items.length - 1)]?.focus();
else setCurrentItem(document.querySelector("article[data-item]:has([data-key])"));
if (location.hash === "#search") activateControl("/");

// Pages are never cached, so after "Go back" the browser does not refill the form that failed.
function refillForm({ action, fields }) {
  const isMatch = (form) =>
    [action, `${action}/preview`].includes(form.getAttribute("action")) &&
    queryAll("[type=hidden]", form).every(({ name, value }) => name === "csrf" || fields[name] === value);
  const form = queryAll("form[method=post]").find(isMatch);
  const inputs = form ? queryAll("[name]:is(input, select, textarea):not([type=hidden], [type=file])", form) : [];
  for (const input of inputs) {
    if (input.matches("[type=checkbox], [type=radio]")) input.checked = fields[input.name] === input.value;
    else input.value = fields[input.name] ?? input.value;
  }
  form?.closest("details")?.setAttribute("open", "");
  form?.closest("[popover]")?.showPopover();
  inputs[0]?.focus();
}

const failedForm = sessionStorage.getItem(FAILED_FORM_KEY);
sessionStorage.removeItem(FAILED_FORM_KEY);
if (failedForm) refillForm(JSON.parse(failedForm));
