// A part of the page that shows one answer of the API, and says how old it is.

import { $, dateTime, el, fill } from "./dom.js";

const PATIENCE_MS = 2000;
const REST_FACTOR = 10; // a panel keeps a scheduler busy for at most a tenth of the time

export class Panel {
  #subject = null;
  #status = el("p.status");
  #body = el("div.body");

  /** `load(question)` promises an answer, and `view(answer, question)` returns its nodes. */
  constructor(selector, load, view) {
    Object.assign(this, { element: $(selector), load, view });
    fill(this.element, this.#status, this.#body);
  }

  /** Another question clears the panel at once, and null leaves it empty. */
  async show(question) {
    if (JSON.stringify(question) === JSON.stringify(this.#subject?.question ?? null)) return;
    this.#subject = question && { question, due: 0 };
    fill(this.#body);
    this.#say(question && "Waiting for the API…");
    await this.refresh();
  }

  async refreshIfDue() {
    if (performance.now() >= this.#subject?.due) await this.refresh();
  }

  async refresh() {
    const subject = this.#subject, started = performance.now();
    if (!subject || subject.loading) return;
    subject.loading = true;
    const age = subject.at ? ` This is from ${subject.at}.` : "";
    const slow = setTimeout(() => {
      if (subject === this.#subject) this.#say(`Waiting for the API…${age}`, "waiting");
    }, PATIENCE_MS);
    const { answer, error } = await this.load(subject.question).then(
      (answer) => ({ answer }),
      (error) => ({ error }),
    );
    clearTimeout(slow);
    subject.loading = false;
    subject.due = started + (performance.now() - started) * REST_FACTOR;
    if (subject !== this.#subject) return;
    if (error) return this.#say(`${error.message}${age}`, "failed");
    const changed = JSON.stringify(answer) !== JSON.stringify(subject.answer);
    Object.assign(subject, { answer, at: dateTime(Date.now() / 1000) });
    this.#say(`As of ${subject.at}`);
    if (changed) this.redraw();
  }

  /** Keeps the keyboard's focus, the open details and the places scrolled to. */
  redraw() {
    if (!this.#subject?.answer) return;
    const all = (selector) => [...this.#body.querySelectorAll(selector)];
    const controls = (key) => all("a, button, summary").filter((each) => keyOf(each) === key);
    const focused = keyOf(document.activeElement);
    const place = controls(focused).indexOf(document.activeElement);
    const open = all("details").map((each) => each.open);
    const scrolled = all(".scroll").map((each) => [each.scrollLeft, each.scrollTop]);
    fill(this.#body, this.view(this.#subject.answer, this.#subject.question));
    all("details").forEach((each, n) => (each.open = open[n] ?? each.open));
    all(".scroll").forEach((each, n) => scrolled[n] && each.scrollTo(...scrolled[n]));
    if (place < 0) return;
    const same = controls(focused);
    (same[place] ?? same[0] ?? this.element.closest("section")).focus({ preventScroll: true });
  }

  #say(text, state = "") {
    fill(this.#status, text);
    this.#status.role = state === "failed" ? "alert" : null;
    this.element.dataset.state = state;
  }
}

const keyOf = (control) => control.getAttribute("href") ?? control.textContent;
