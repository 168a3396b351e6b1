"use strict";
(() => {
  const part = (name) => document.getElementById(`explorer-${name}`);
  const model = JSON.parse(part("data").textContent);
  const { classes } = model;
  const MOST_STEPS = 40;

  // The classifier: these sums mirror TextNB and CalibratedNB.

  const index = new Map(model.vocabulary.split(" ").map((word, j) => [word, j]));
  const pattern = new RegExp(`[\\p{L}\\p{N}_${model.marks}]{2,}`, "gu");
  const total = (values) => values.reduce((sum, value) => sum + value, 0);
  const highest = (values) => values.reduce((best, value) => Math.max(best, value), -Infinity);
  const logSum = (logs, top = highest(logs)) => top + Math.log(total(logs.map((x) => Math.exp(x - top))));
  const softmax = (logs, all = logSum(logs)) => logs.map((x) => Math.exp(x - all));
  const logit = (p) => Math.log(p) - Math.log1p(-p);
  const logExpit = (z) => -logSum([0, -z]);
  const add = (a, b) => a.map((value, k) => value + b[k]);

  /** Return a function from a word's position to its log probability in each class, less the first's. */
  function unpack(text) {
    const raw = atob(text);
    const bytes = new Uint8Array(raw.length).map((_, i) => raw.charCodeAt(i));
    const view = new DataView(bytes.buffer);
    return (j) => classes.map((_, k) => k && view.getFloat64(8 * (j * (classes.length - 1) + k - 1), true));
  }
  const present = unpack(model.present);
  const absent = model.absent && unpack(model.absent);
  let blank = classes.map(() => 0);
  if (absent) index.forEach((j) => (blank = add(blank, absent(j))));

  function evidence(message) {
    const counts = new Map();
    const text = message.toLowerCase().normalize("NFC");
    for (const word of text.match(pattern) ?? []) {
      counts.set(word, (counts.get(word) ?? 0) + 1);
    }
    const terms = [];
    let rest = blank;
    for (const [word, count] of counts) {
      if (!index.has(word) || count <= model.binarize) continue;
      const times = absent ? 1 : count;
      const logs = present(index.get(word)).map((x) => x * times);
      terms.push({ word, name: times > 1 ? `${word} × ${times}` : word, logs });
      if (absent) rest = add(rest, absent(index.get(word)).map((x) => -x));
    }
    if (absent) terms.push({ name: `(${(index.size - terms.length).toLocaleString("en")} absent words)`, logs: rest });
    const ignored = [...counts.keys()].filter((word) => !index.has(word));
    return { terms, ignored, dropped: [...new Set(text.replace(pattern, " ").match(/\S+/gu))] };
  }

  function calibrated(map, z) {
    if (!map.knots) return map.slope * (map.bend ? map.bend * Math.asinh(z / map.bend) : z) + map.intercept;
    const { knots, probabilities } = map;
    const i = knots.findIndex((knot) => knot > z);
    if (i <= 0) return logit(probabilities.at(i));
    const along = (z - knots[i - 1]) / (knots[i] - knots[i - 1]);
    return logit(probabilities[i - 1] + along * (probabilities[i] - probabilities[i - 1]));
  }

  /** Return log probabilities, up to a constant: calibrated at the classifier's own prior, then moved. */
  function calibrate(likelihood, prior) {
    const joint = add(likelihood, model.ownPrior.map(Math.log));
    const odds = (k) => joint[k] - logSum(joint.filter((_, other) => other !== k));
    const logs = classes.length === 2
      ? [0, calibrated(model.maps[0], odds(1))]
      : model.maps.map((map, k) => logExpit(calibrated(map, odds(k))));
    return logs.map((value, k) => value + Math.log(prior[k] / model.prior[k]));
  }

  /** Return the class that Evaluation.decide gives, and the two that the bars set against each other. */
  function decide(chances) {
    const { positive, threshold, tie } = model;
    if (positive !== null) {
      const flagged = chances[positive] - threshold > tie * threshold * (1 - threshold);
      return [flagged ? positive : 1 - positive, positive, 1 - positive];
    }
    const best = (shares, top = highest(shares)) => shares.findIndex((p) => p >= (1 - tie) * top);
    const winner = best(chances);
    return [winner, winner, best(chances.map((p, k) => (k === winner ? -1 : p)))];
  }

  // The panel. Users' text enters it only as text nodes.

  let prior = model.prior;

  function element(tag, children, properties = {}) {
    const made = Object.assign(document.createElement(tag), properties);
    made.append(...children);
    return made;
  }

  function percent(p) {
    if (p > 0.9999) return "over 99.99%";
    return p < 0.0001 ? "under 0.01%" : `${Number((100 * p).toFixed(p < 0.01 || p > 0.99 ? 2 : 1))}%`;
  }

  function signed(value) {
    const digits = Math.abs(value).toFixed(Math.abs(value) < 99.99 ? 2 : 0);
    return `${Number(digits) ? "+−"[Number(value < 0)] : ""}${digits}`;
  }

  function row(name, left, width, numbers, kind = "") {
    const bar = element("span", [], { className: "bar" });
    Object.assign(bar.style, { left: `${100 * left}%`, width: `${100 * width}%` });
    const cells = [element("span", [name]), element("span", [bar], { className: "track" }), ...numbers];
    return element("li", cells, { className: `row ${kind}` });
  }

  function drawChances(chances, winner) {
    const order = [...classes.keys()];
    if (model.positive === null) order.sort((x, y) => (y === winner) - (x === winner) || chances[y] - chances[x]);
    part("chances").replaceChildren(...order.map((k) => {
      const made = row(classes[k], 0, chances[k], [element(k === winner ? "strong" : "span", [percent(chances[k])])]);
      made.dataset.value = chances[k];
      return made;
    }));
  }

  /** Label at most five round values from low to high. */
  function drawScale(low, high, place) {
    const power = 10 ** Math.floor(Math.log10((high - low) / 4));
    const gap = [1, 2, 5, 10].map((m) => m * power).find((each) => (high - low) / each <= 4);
    const ticks = [];
    for (let i = Math.ceil(low / gap); i * gap <= high; i++) {
      ticks.push(element("span", [String(i * gap).replace("-", "−")]));
      ticks.at(-1).style.left = `${100 * place(i * gap)}%`;
    }
    part("scale").replaceChildren(...ticks);
  }

  /** The last bar runs from the threshold to the result, so that it always points to the verdict. */
  function drawSteps(start, terms, result, threshold) {
    terms.sort((x, y) => Math.abs(y.value) - Math.abs(x.value));
    const small = terms.length > MOST_STEPS ? terms.splice(MOST_STEPS - 1) : [];
    if (small.length) terms.push({ name: `(${small.length} smaller terms)`, value: total(small.map((t) => t.value)) });
    const parts = [{ name: "(prior)", value: start, kind: "start" }, ...terms];
    if (model.maps) {
      parts.push({ name: "(calibration)", value: result - total(parts.map((t) => t.value)), kind: "calibration" });
    }
    let sum = 0;
    const steps = parts.map((step) => ({ ...step, from: sum, to: (sum += step.value) }));
    steps.push({ name: "(result)", kind: "sum", from: threshold, to: result });
    const low = Math.min(-1.5, threshold, ...steps.map((step) => step.to));
    const high = Math.max(1.5, threshold, ...steps.map((step) => step.to));
    const place = (x) => (x - low) / (high - low);
    drawScale(low, high, place);
    part("steps").style.setProperty("--zero", `${100 * place(0)}%`);
    part("steps").style.setProperty("--threshold", `${100 * place(threshold)}%`);
    part("steps").replaceChildren(...steps.map(({ name, word, value, kind, from, to }) => {
      const numbers = [element("span", [kind === "sum" ? "" : signed(value)]), element("span", [signed(to)])];
      const side = value > 0 ? "for" : "against";
      const made = row(name, place(Math.min(from, to)), Math.abs(place(to) - place(from)), numbers, kind ?? side);
      Object.assign(made.dataset, { value: value ?? to, total: to }, word && { word });
      return made;
    }));
  }

  function draw() {
    const message = part("message").value;
    const { terms, ignored, dropped } = evidence(message);
    const likelihood = terms.map((term) => term.logs).reduce(add, classes.map(() => 0));
    const logs = model.maps ? calibrate(likelihood, prior) : add(likelihood, prior.map(Math.log));
    const chances = softmax(logs);
    const [winner, a, b] = decide(chances);
    const threshold = model.positive === null ? 0 : logit(model.threshold);
    part("verdict").textContent = classes[winner];
    part("chance").textContent = percent(chances[winner]);
    part("printed").textContent = message;
    drawChances(chances, winner);
    part("rule").textContent = model.positive === null
      ? `The bars below set ${classes[a]} against the runner-up, ${classes[b]}. A tie goes to the class that sorts first.`
      : `The rule: ${classes[a]} if its probability is above ${model.thresholdText}${threshold ? ", the dashed line" : ""}.`;
    part("against").textContent = `← ${classes[b]}`;
    part("towards").textContent = `${classes[a]} →`;
    part("ignored").textContent = ignored.join(", ") || "none";
    part("dropped").textContent = dropped.join(" ") || "none";
    const steps = terms.map((term) => ({ ...term, value: term.logs[a] - term.logs[b] }));
    drawSteps(Math.log(prior[a] / prior[b]), steps, logs[a] - logs[b], threshold);
    part("share").textContent = part("prior").ariaValueText = percent(prior[part("class").selectedIndex]);
    remembered({ message, prior, moved: part("class").selectedIndex });
  }

  /** Store the state for Back and reload, or with no argument return it. Browsers restore only the controls. */
  function remembered(state) {
    const key = JSON.stringify([location.pathname, classes, model.prior]);
    try {
      return state ? sessionStorage.setItem(key, JSON.stringify(state)) : JSON.parse(sessionStorage.getItem(key));
    } catch {
      return null; // A sandboxed frame has no storage, and starts afresh.
    }
  }

  function placeSlider() {
    part("prior").value = logit(prior[part("class").selectedIndex]);
    draw();
  }

  function write(message) {
    part("message").value = message;
    draw();
  }

  part("prior").addEventListener("input", () => {
    const moved = part("class").selectedIndex;
    const share = Math.exp(logExpit(part("prior").valueAsNumber));
    prior = prior.map((p, k) => (k === moved ? share : (p * (1 - share)) / (1 - prior[moved])));
    draw();
  });
  part("message").addEventListener("input", draw);
  part("class").addEventListener("change", placeSlider);
  part("clear").addEventListener("click", () => write(""));
  part("reset").addEventListener("click", () => {
    prior = model.prior;
    placeSlider();
  });

  function button(text, action) {
    const made = element("button", [text], { type: "button" });
    made.addEventListener("click", action);
    return made;
  }

  for (const label of classes) {
    const own = model.suggestions.filter(([owner]) => owner === label);
    const buttons = own.map(([, word]) => button(word, () => write(`${part("message").value} ${word}`.trimStart())));
    if (own.length) part("words").append(element("p", [element("span", [label]), ...buttons]));
    part("class").append(element("option", [label]));
  }
  part("examples").append(...model.examples.map(([title, message]) => button(title, () => write(message))));
  part("examples").hidden = !model.examples.length;
  const state = remembered() ?? { message: model.examples.at(-1)?.[1] ?? "", prior, moved: model.positive ?? 0 };
  prior = state.prior;
  part("class").selectedIndex = state.moved;
  part("message").value = state.message;
  placeSlider();
})();
