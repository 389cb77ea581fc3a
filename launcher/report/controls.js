// Hovering, zooming and searching. It follows charts.js in one script.
function describeRank(world, rank) {
  const [host, pid, started, ended, ending] = world.ranks[rank];
  const at = (time) => formatTime(world.from + time, 10);
  const name = `rank ${labels[world.row + rank]} on ${world.hosts[host]}`;
  const life = [attempts.length > 1 && `attempt ${world.attempt}`, pid && `pid ${pid}`,
    started < 0 ? "never started" : `started at ${at(started)}`, ended >= 0 && `${world.endings[ending]} at ${at(ended)}`];
  return [name, life.filter(Boolean).join(", ")];
}

function describePoint(chart, x, y) {
  const plot = layOut(chart), time = plot.timeAt(x), row = plot.rowAt(y);
  if (x < LEFT || x > LEFT + plot.width || y < TOP || y > TOP + plot.height) return "";
  const world = job.worlds.find((each) =>
    each.from <= time && time < each.to && each.row <= row && row < each.row + each.size);
  if (!world && time < attempts[0].from) return "Starting the agents";
  const isInAttempt = attempts.some((each) => each.from <= time && time < each.to);
  if (!world) return !isInAttempt && time < attempts.at(-1).from ? "Waiting to restart" : "";
  if (!world.ranks) return `attempt ${world.attempt}\nIts details have made room for later attempts.`;
  const column = Math.floor((time - world.from) / world.width), from = world.from + column * world.width;
  const rank = worstOf(chart, world, ...bandOf(world, row, plot), column);
  const [name, life] = describeRank(world, rank);
  if (time > world.ending && time < world.from + world.ranks[rank][3]) return [name, STATES.E.text, life].join("\n");
  const state = stateAt(world, rank, column), heat = percentOf(heatAt(world, rank, column));
  const doing = STATES[state]?.text ??
    (state === "." ? "not running" : state === "a" ? "running" : `waiting ${percentOf(state)}% of the time`);
  const when = [from, from + world.width].map((each) => formatTime(each, world.width / 2)).join(" to ");
  return [name, `${when}: ${doing}`, heat > 0 && `the others waited for it ${heat}% of the time`, life]
    .filter(Boolean).join("\n");
}

function showTip(text, event) {
  const tip = Object.assign(byId("tip"), { textContent: text, hidden: !text });
  tip.style.left = `${clamp(event.clientX + 14, 0, innerWidth - 360)}px`;
  tip.style.top = `${Math.min(event.clientY + 16, innerHeight - tip.offsetHeight - 8)}px`;
}

// A drag that is flat zooms only the time, and one that is upright only the ranks.
function zoomTo(chart, start, end) {
  const plot = layOut(chart), next = { ...view };
  const [left, right] = [Math.min(start.x, end.x), Math.max(start.x, end.x)];
  const [top, bottom] = [Math.min(start.y, end.y), Math.max(start.y, end.y)];
  if (right - left > 8) {
    next.from = plot.timeAt(left);
    next.to = Math.max(plot.timeAt(right), next.from + 50);
  }
  if (bottom - top > 8 && plot.rowHeight < 12) [next.first, next.end] = [plot.rowAt(top), plot.rowAt(bottom) + 1];
  show(right - left > 8 || bottom - top > 8 ? next : view);
}

function follow(chart) {
  const { canvas } = chart, pointOf = (event) => ({ x: event.offsetX, y: event.offsetY });
  canvas.onpointerdown = (event) => {
    if (event.button !== 0) return;
    canvas.setPointerCapture(event.pointerId);
    selection = pointOf(event);
  };
  canvas.onpointermove = (event) => {
    const { x, y } = pointOf(event);
    showTip(selection ? "" : describePoint(chart, x, y), event);
    if (!selection) return;
    byId("selection").hidden = false;
    Object.assign(byId("selection").style, {
      left: `${event.clientX + Math.min(selection.x - x, 0)}px`, width: `${Math.abs(selection.x - x)}px`,
      top: `${event.clientY + Math.min(selection.y - y, 0)}px`, height: `${Math.abs(selection.y - y)}px`,
    });
  };
  canvas.onpointerup = (event) => selection && zoomTo(chart, selection, pointOf(event));
  canvas.onlostpointercapture = () => {
    selection = null;
    byId("selection").hidden = true;
  };
  canvas.onpointerleave = (event) => showTip("", event);
  canvas.ondblclick = () => find("");
}

// By a rank's number, or else by a host's name, in whichever attempt had it last.
function find(text) {
  const wanted = (byId("find").value = text).trim();
  let world, ranks = [];
  for (world of wanted ? [...recorded].reverse() : []) {
    ranks = [...world.ranks.keys()].filter((rank) =>
      labels[world.row + rank] === wanted || world.hosts[world.ranks[rank][0]] === wanted);
    if (ranks.length) break;
  }
  foundRows = ranks.map((rank) => world.row + rank);
  const news = ranks.length === 1 ? describeRank(world, ranks[0]).join(": ")
    : ranks.length ? `${wanted} has ${ranks.length} ranks, from ${labels[foundRows[0]]} to ${labels[foundRows.at(-1)]}`
    : "No such rank or host";
  Object.assign(byId("found"), { textContent: news, hidden: !wanted });
  if (!ranks.length) return show(whole);
  const rows = Math.min(Math.max(foundRows.at(-1) - foundRows[0] + 9, 21), labels.length);
  const first = clamp(Math.round((foundRows[0] + foundRows.at(-1) + 1 - rows) / 2), 0, labels.length - rows);
  show({ ...whole, first, end: first + rows });
}

function followLink(hash) {
  if (!hash.startsWith("#rank=")) return;
  find(hash.slice("#rank=".length));
  byId("timeline").scrollIntoView({ block: "nearest" });
}

if (job.worlds.length) {
  for (const element of document.querySelectorAll("figure, #tools")) element.hidden = false;
  byId("key-stopped").hidden = !recorded.some((world) => world.states.includes("T"));
  byId("key-ending").hidden = !recorded.some((world) => world.ending < world.to);
  byId("key-lost").hidden = !recorded.some((world) => world.ranks.some(isLost));
  byId("key-restart").hidden = attempts.length === 1;
  byId("key-culprit").hidden = !recorded.some((world) => world.culprit >= 0);
  for (const chart of charts) chart.canvas = byId(chart.id);
  charts.forEach(follow);
  byId("find").oninput = (event) => find(event.target.value);
  byId("reset").onclick = () => find("");
  for (const link of document.querySelectorAll("a")) link.onclick = () => followLink(link.hash);
  onresize = matchMedia("(prefers-color-scheme: dark)").onchange = () => show(view);
  show(whole);
  followLink(location.hash);
}
