// flame.js: the flame graph, of what was alive at the chosen moment or of all that was allocated.

const flame = { measure: "alive", frames: "own", path: [] };
const FLAME_ROW = 23;
const NARROWEST_FRAME = 0.0015;
const NO_CALLERS = "To stay small, this page has callers only at the peak, an OOM and the end.";

/** `level` is "own", "python" or "all". A stack's site is in each, even if it is a library's. */
function framesToShow(stack, level) {
  const { catalog } = shown.view;
  const site = catalog.site(stack);
  const frames = catalog.framesOf(stack).filter((frame) =>
    level === "all" || frame.place === site.place || (level === "python" ? !frame.native : frame.own && !(frame.native && !site.native)));
  return frames.length ? frames : [site];
}

function growFlame({ bytes: bytesOf, blocks: blocksOf, lacksCallers }) {
  const branch = (parent, key, frame) =>
    ({ parent, key, frame, bytes: 0, blocks: 0, colours: new Map(), children: new Map() });
  const root = branch(null, "", { place: "everything" });
  const { catalog } = shown.view;

  bytesOf.forEach((bytes, stack) => {
    if (!bytes) return;
    const colour = colourOfStack(stack);
    const add = (node) => {
      node.bytes += bytes;
      node.blocks += blocksOf[stack];
      node.colours.set(colour, (node.colours.get(colour) ?? 0) + bytes);
      return node;
    };
    const frames = lacksCallers ? [catalog.site(stack)] : framesToShow(stack, flame.frames);
    const op = !lacksCallers && flame.frames !== "all" && catalog.ops[stack];
    if (op) frames.push({ place: op });
    frames.reduce((parent, frame) => {
      const key = `${frame.place}\n${frame.function}`;
      if (!parent.children.has(key)) parent.children.set(key, branch(parent, key, frame));
      return add(parent.children.get(key));
    }, add(root));
  });
  return root;
}

/** A frame has a band's colour only if nearly all of its bytes are in that band. */
function flameBox(node, root, depth, left, width) {
  const { frame, bytes, blocks } = node;
  const colour = [...node.colours].find(([, part]) => part > 0.97 * bytes)?.[0] ?? "--rest";
  const name = frame.native && !frame.source ? frame.function ?? frame.place : shortPlace(frame.place);
  const box = element(frame.own ? "div.frame.own" : "div.frame", width > 0.03 && [
    element("b", name), ` ${size(bytes)}`, element("code", frame.source ?? (name !== frame.function && frame.function)),
  ]);
  box.onpointermove = (event) => showTip(event,
    element("p", element("b", frame.place), frame.function && ` in ${frame.function}`),
    frame.source && element("code", frame.source),
    element("p.muted", joined(size(bytes), exactly(bytes), percent(bytes, root.bytes), counted(blocks, "block"))));
  box.onclick = () => {
    flame.path = [];
    for (let at = node; at.parent; at = at.parent) flame.path.unshift(at.key);
    hideTip();
    drawFlame();
  };
  return styled(box, {
    "--tone": `var(${colour})`, top: `${depth * FLAME_ROW}px`, left: `${100 * left}%`, width: `${100 * width}%`,
  });
}

/** While it follows flame.path, a frame has the whole width. */
function layFlameOut(root) {
  const boxes = document.createDocumentFragment();
  const waiting = [{ node: root, depth: 0, left: 0, width: 1, isOnPath: true }];
  let rows = 0;
  for (const { node, depth, left, width, isOnPath } of waiting) {
    boxes.append(flameBox(node, root, depth, left, width));
    rows = depth + 1;
    const widened = isOnPath && node.children.get(flame.path[depth]);
    if (widened) {
      waiting.push({ node: widened, depth: depth + 1, left, width, isOnPath });
      continue;
    }
    let reached = left;
    for (const child of [...node.children.values()].sort((a, b) => b.bytes - a.bytes)) {
      const part = (width * child.bytes) / node.bytes;
      if (part >= NARROWEST_FRAME) waiting.push({ node: child, depth: depth + 1, left: reached, width: part });
      reached += part;
    }
  }
  return { boxes, rows };
}

function drawFlame() {
  const { view, moment } = shown;
  $("#flame").hidden = view.isHost || !view.peak.allocated;
  if ($("#flame").hidden) return;
  const setting = (name) => (value) => {
    Object.assign(flame, { [name]: value, path: [] });
    drawFlame();
  };
  const isAlive = flame.measure === "alive" || !view.takenBytes;
  const hasPython = view.catalog.frames.some((frame) => !frame.native && frame.function);
  if (!hasPython && flame.frames === "python") flame.frames = "own";
  choice($("#flame-measure"), view.takenBytes ? [["alive", "Alive then"], ["taken", "Ever allocated"]] : [],
    flame.measure, setting("measure"));
  choice($("#flame-frames"), [["own", "Your code"], hasPython && ["python", "All Python"], ["all", "With native"]]
    .filter(Boolean), flame.frames, setting("frames"));
  $("#flame .when").textContent = isAlive ? momentPhrase(moment) : "over the whole run, freed or not";
  if (isAlive && moment.lacksCallers) $("#flame .when").append(`. ${NO_CALLERS}`);

  const root = growFlame(isAlive ? moment : { bytes: view.takenBytes, blocks: view.takenCount });
  const { boxes, rows } = layFlameOut(root);
  styled(fill($("#flame-body"), root.bytes ? boxes : element("p.empty", "No block is known to have been alive then.")),
    { height: root.bytes ? `${rows * FLAME_ROW}px` : "auto" });
  $("#flame-body").onpointerleave = hideTip;
}
