"use strict";
// Draws the two charts. chart_data.cpp writes the data, with all times in milliseconds:
//
//   time      how long the job ran
//   worlds    each with attempt, spawn, size, from, to, ending (when its attempt failed, or else `to`),
//             culprit (or -1), slow (a list of ranks) and, unless it has made room for later ones:
//     columns, width   how many cells a rank has, and the time of each
//     states, heat     a letter for each cell, rank after rank. "a" to "u" are 0 to 100 percent, of
//                      waiting or of being waited for. STATES has the other letters.
//     ranks            [host, pid, started, ended, ending], with times from `from`, or else -1
//     hosts, endings   the texts for those
const byId = (id) => document.getElementById(id);
const job = JSON.parse(byId("data").textContent);

const STATES = {
  S: { text: "starting", colour: "starting" },
  I: { text: "in init", colour: "init" },
  T: { text: "stopped by a signal or a debugger", colour: "stopped" },
  E: { text: "ending, since the attempt has failed or was interrupted", colour: "ending" },
  "?": { text: "no news from its host", colour: "lost" },
};
const LEFT = 58, RIGHT = 12, BOTTOM = 24, THINNEST_ROW = 3, TALLEST_PLOT = 300;
const percentOf = (letter) => (letter.charCodeAt(0) - 97) * 5;
const isLost = ([, , started, ended]) => started >= 0 && ended < 0;
const clamp = (value, low, high) => Math.min(Math.max(value, low), high);

// Rows: the first world's ranks, and below them each spawn's. All attempts share them.
const spawnSizes = [];
for (const world of job.worlds) spawnSizes[world.spawn] = Math.max(spawnSizes[world.spawn] ?? 0, world.size);
const labels = [], firstRows = [];
spawnSizes.forEach((size, spawn) => {
  firstRows[spawn] = labels.length;
  for (let rank = 0; rank < size; rank++) labels.push(spawn ? `${spawn}.${rank}` : `${rank}`);
});
for (const world of job.worlds) world.row = firstRows[world.spawn];
const attempts = job.worlds.filter((world) => world.spawn === 0);
const recorded = job.worlds.filter((world) => world.ranks);
const TOP = attempts.length > 1 ? 20 : 8;

const whole = { from: 0, to: Math.max(job.time, 1), first: 0, end: labels.length };
let view = whole, foundRows = [], selection = null;

function stateAt(world, rank, column) {
  const letter = column < world.columns ? world.states[rank * world.columns + column] : ".";
  return letter === "." && isLost(world.ranks[rank]) ? "?" : letter;
}

function heatAt(world, rank, column) {
  const cell = rank * world.columns + column;
  return column < world.columns && world.states[cell] !== "." ? world.heat[cell] : ".";
}

// A number for each state, such that states that look alike are near each other.
const levelOf = (letter) => (letter >= "a" ? percentOf(letter) : 200 + 8 * letter.charCodeAt(0));
function usualLevel(world, column) {
  world.usual ??= [];
  world.usual[column] ??= Int16Array.from(world.ranks, (_, rank) => levelOf(stateAt(world, rank, column)))
    .sort()[world.size >> 1];
  return world.usual[column];
}

// A row that stands for several ranks shows the one with the highest score.
const charts = [
  { id: "states", letterAt: stateAt, ramp: ["running", "waiting"], rowHeight: 22, shows: "the least usual",
    score: (letter, world, column) => Math.abs(levelOf(letter) - usualLevel(world, column)) },
  { id: "heat", letterAt: heatAt, ramp: ["cold", "hot"], rowHeight: 16, shows: "the worst",
    score: (letter) => letter.charCodeAt(0) },
];

function worstOf(chart, world, first, end, column) {
  if (end - first === 1) return first;
  let worst = first, highest = -1;
  for (let rank = first; rank < end; rank++) {
    const score = chart.score(chart.letterAt(world, rank, column), world, column);
    if (score > highest) [worst, highest] = [rank, score];
  }
  return worst;
}

function formatTime(time, step) {
  const decimals = step >= 1000 ? 0 : step >= 100 ? 1 : 2;
  if (whole.to < 120e3) return `${(time / 1000).toFixed(decimals)} s`;
  const two = (number) => String(Math.floor(number)).padStart(2, "0");
  const seconds = two((time / 1000) % 60) + ((time % 1000) / 1000).toFixed(decimals).slice(1);
  const days = time >= 864e5 ? `${Math.floor(time / 864e5)} d ` : "";
  if (step >= 864e5) return days.trim() || "0";
  return `${days}${Math.floor(time / 36e5) % 24}:${two((time / 6e4) % 60)}:${seconds}`;
}

function timeStep(least) {
  const seconds = [0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 15, 30];
  const minutes = [1, 2, 5, 10, 15, 30, 60, 120, 180, 360, 720];
  const steps = [...seconds.map((n) => n * 1000), ...minutes.map((n) => n * 6e4)];
  return steps.find((step) => step >= least) ?? Math.ceil(least / 864e5) * 864e5;
}

function layOut(chart) {
  const rows = view.end - view.first;
  const height = Math.min(Math.max(labels.length * chart.rowHeight, 28), TALLEST_PLOT);
  const width = chart.canvas.clientWidth - LEFT - RIGHT;
  return {
    width, height, band: Math.ceil((rows * THINNEST_ROW) / height), rowHeight: height / rows,
    x: (time) => LEFT + (width * (time - view.from)) / (view.to - view.from),
    y: (row) => TOP + (height * (row - view.first)) / rows,
    timeAt: (x) => view.from + ((view.to - view.from) * clamp(x - LEFT, 0, width)) / width,
    rowAt: (y) => view.first + clamp(Math.floor((rows * (y - TOP)) / height), 0, rows - 1),
  };
}

// The world's ranks that share a drawn row with that one.
function bandOf(world, row, plot) {
  const first = row - ((row - view.first) % plot.band) - world.row;
  return [Math.max(first, 0), Math.min(first + plot.band, world.size, view.end - world.row)];
}

const colour = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();

function paletteOf(chart) {
  const [low, high] = chart.ramp.map((name) => colour(name).match(/\w\w/g).map((hex) => parseInt(hex, 16)));
  const palette = {};
  for (const [letter, state] of Object.entries(STATES)) palette[letter] = colour(state.colour);
  for (let step = 0; step <= 20; step++) {
    const mixed = low.map((value, i) => Math.round(value + ((high[i] - value) * step) / 20));
    palette[String.fromCharCode(97 + step)] = `rgb(${mixed})`;
  }
  return palette;
}

function drawCells(chart, pen, plot) {
  const palette = paletteOf(chart), gap = plot.rowHeight >= 8 ? 2 : 0;
  const fill = (style, from, to, first, end) => {
    const left = Math.round(plot.x(from)), top = Math.round(plot.y(first));
    pen.fillStyle = style;
    pen.fillRect(left, top, Math.max(Math.round(plot.x(to)) - left, 1), Math.max(Math.round(plot.y(end)) - top - gap, 1));
  };
  for (const world of job.worlds) {
    if (world.to < view.from || world.from > view.to) continue;
    if (!world.ranks) fill(colour("line"), world.from, world.to, 0, world.size);
    const endRow = world.ranks ? Math.min(view.end, world.row + world.size) : 0;
    for (let row = Math.max(view.first, world.row); row < endRow; ) {
      const [first, end] = bandOf(world, row, plot);
      row = world.row + end;
      if (world === attempts[0] && chart.id === "states") fill(palette.S, 0, world.from, first, end);
      const lastColumn = (Math.min(world.to, view.to) - world.from) / world.width;
      for (let column = Math.max(Math.floor((view.from - world.from) / world.width), 0); column < lastColumn; column++) {
        const rank = worstOf(chart, world, first, end, column), letter = chart.letterAt(world, rank, column);
        const from = world.from + column * world.width, ended = world.ranks[rank][3];
        const to = Math.min(from + world.width, ended < 0 ? world.to : Math.min(world.from + ended, world.ending));
        if (palette[letter] && to > from) fill(palette[letter], from, to, world.row + first, row);
      }
      if (chart.id !== "states") continue;
      const ranks = world.ranks.slice(first, end), lastEnd = world.from + Math.max(...ranks.map((rank) => rank[3]));
      if (lastEnd > world.ending) fill(palette.E, Math.max(world.ending, world.from), lastEnd, world.row + first, row);
      // A host may be lost too suddenly to leave a cell without news.
      if (ranks.some(isLost))
        fill(palette["?"], world.to - (4 * (view.to - view.from)) / plot.width, world.to, world.row + first, row);
    }
  }
}

function drawMarks(pen, plot) {
  pen.fillStyle = pen.strokeStyle = colour("ink");
  const width = attempts.length > 30 ? 0.5 : 2;
  for (const attempt of attempts.slice(1)) pen.fillRect(Math.round(plot.x(attempt.from)) - width, TOP, width, plot.height);
  for (const row of foundRows.filter(() => plot.rowHeight >= 8))
    pen.strokeRect(LEFT + 0.5, Math.round(plot.y(row)) - 0.5, plot.width - 1, Math.round(plot.rowHeight) - 1);
}

function drawCulprits(pen, plot) {
  for (const world of recorded.filter((each) => each.culprit >= 0)) {
    const row = world.row + world.culprit, ended = world.ranks[world.culprit][3];
    const time = ended < 0 ? world.to : world.from + ended;
    if (row < view.first || row >= view.end || time < view.from || time > view.to) continue;
    const x = plot.x(time), y = plot.y(row + 0.5) - 1;
    const diamond = new Path2D(`M${x - 8} ${y} l8 -8 l8 8 l-8 8 z`);
    Object.assign(pen, { fillStyle: colour("bad"), strokeStyle: colour("card"), lineWidth: 2 });
    pen.fill(diamond);
    pen.stroke(diamond);
  }
}

// The ranks that matter get their labels first, and round numbers fill the room that is left.
function drawRankAxis(pen, plot) {
  const taken = [];
  const label = (row, isOdd) => {
    const y = plot.y(row + 0.5);
    if (row < view.first || row >= view.end || taken.some((other) => Math.abs(other - y) < 11.5)) return;
    taken.push(y);
    Object.assign(pen, { fillStyle: colour(isOdd ? "bad" : "faint"), font: `${isOdd ? "bold " : ""}11px system-ui` });
    pen.fillText(labels[row], LEFT - 8, y);
  };
  Object.assign(pen, { textAlign: "right", textBaseline: "middle" });
  const latestFirst = [...job.worlds].reverse();
  for (const row of foundRows) label(row, true);
  for (const world of latestFirst) if (world.culprit >= 0) label(world.row + world.culprit, true);
  for (const world of latestFirst) for (const rank of world.slow.slice(0, 10)) label(world.row + rank, true);
  let step = 1;
  for (let i = 0; step * plot.rowHeight < (step > 1 ? 24 : 12); i++) step *= [2, 2.5, 2][i % 3];
  for (let row = Math.ceil(view.first / step) * step; row < view.end; row += step) label(row, false);
  pen.save();
  Object.assign(pen, { fillStyle: colour("faint"), font: "11px system-ui", textAlign: "center" });
  pen.rotate(-Math.PI / 2);
  pen.fillText("rank", -(TOP + plot.height / 2), 6);
  pen.restore();
}

function drawTimeAxis(pen, plot) {
  const step = timeStep(((view.to - view.from) * 90) / plot.width), y = TOP + plot.height;
  Object.assign(pen, { fillStyle: colour("faint"), font: "11px system-ui", textAlign: "center" });
  for (let time = Math.ceil(view.from / step) * step; time <= view.to; time += step) {
    const text = formatTime(time, step), half = pen.measureText(text).width / 2;
    pen.fillRect(Math.round(plot.x(time)), y, 1, 4);
    pen.fillText(text, Math.min(plot.x(time), LEFT + plot.width + RIGHT - half), y + 13);
  }
  pen.textAlign = "left";
  for (const attempt of attempts.length > 1 ? attempts : []) {
    const left = plot.x(Math.max(attempt.from, view.from)), room = plot.x(Math.min(attempt.to, view.to)) - left;
    const text = [`attempt ${attempt.attempt}`, `${attempt.attempt}`].find((each) => pen.measureText(each).width < room);
    if (text) pen.fillText(text, left, TOP - 9);
  }
}

function draw(chart) {
  const { canvas } = chart, plot = layOut(chart), scale = devicePixelRatio;
  if (plot.width <= 0) return;
  canvas.style.height = `${TOP + plot.height + BOTTOM}px`;
  canvas.width = canvas.clientWidth * scale;
  canvas.height = canvas.clientHeight * scale;
  const pen = canvas.getContext("2d");
  pen.scale(scale, scale);
  drawRankAxis(pen, plot);
  drawTimeAxis(pen, plot);
  pen.save();
  pen.clip(new Path2D(`M${LEFT} ${TOP} h${plot.width} v${plot.height} h${-plot.width} z`));
  drawCells(chart, pen, plot);
  drawMarks(pen, plot);
  pen.restore();
  drawCulprits(pen, plot);
  byId(`${chart.id}-note`).textContent = plot.band > 1 ? `Each row shows ${chart.shows} of ${plot.band} ranks` : "";
}

function show(next) {
  view = next;
  byId("reset").disabled = view === whole;
  charts.forEach(draw);
}
