// The front page's script. KNOWN has the server's limits, keywords and examples.
const $ = (id) => document.getElementById(id);
const all = (selector, within = document) => [...within.querySelectorAll(selector)];
const make = (tag, properties) => Object.assign(document.createElement(tag), properties);
const count = (n, one, many = `${one}s`) => `${n} ${n === 1 ? one : many}`;
const ROUTES = all("[name=route]").map(({ value }) => value), PHONE = matchMedia("(max-width: 700px)");
// The address alone says which tab is open, so Back and Forward cannot leave two answers.
const route = () => ROUTES.find((name) => location.hash === `#tab=${name}`) ?? ROUTES[0];
const field = (name, form = route()) => $(form).elements.namedItem(name);
const filled = (input) => (input.type === "file" ? input.files.length : input.value.trim());

// What each tab was last given: {name, files: [[path, File]]} or {name, archive}; and for an
// example, the values that its own took the place of.
const given = {};
let pending, drawnNarrow;

class Refusal extends Error {
  constructor(details) {
    super(details.error);
    this.details = details;
  }
}

// ---- Talking to the server

function headers() {
  const token = $("token")?.value.trim();
  if (token === undefined) return { "X-Caller": "page" };
  if (!/^[ -~]+$/.test(token)) throw new Refusal({ status: 401 });
  return { "X-Caller": "page", Authorization: `Bearer ${token}` };
}

function refusal(status, text) {
  try {
    return new Refusal({ ...JSON.parse(text), status });
  } catch {
    return new Refusal({ error: `Something between you and the server answered with status ${status}.` });
  }
}

async function ask(path, signal, body) {
  const method = body === undefined ? "GET" : "POST";
  const response = await fetch(path, { method, body, headers: headers(), signal });
  if (!response.ok) throw refusal(response.status, await response.text());
  return response;
}

// Unlike fetch, this tells how much has been sent.
function upload(archive, signal) {
  return new Promise((resolve, reject) => {
    const request = new XMLHttpRequest();
    request.open("POST", "runs");
    for (const header of Object.entries(headers())) request.setRequestHeader(...header);
    request.upload.onprogress = ({ loaded, total }) => advance(`Sending ${megabytes(total)}…`, loaded, total);
    request.onload = () => (request.status === 201
      ? resolve(JSON.parse(request.response).run) : reject(refusal(request.status, request.response)));
    request.onerror = request.onabort = () => reject(new TypeError("the upload failed"));
    signal.onabort = () => request.abort();
    request.send(archive);
  });
}

const megabytes = (bytes) => `${+(bytes / 1e6).toPrecision(3)} MB`;

// A tar archive, which refers to the files and holds none in memory. Each has a GNU long name.
function tar(files) {
  const bytes = (text) => new TextEncoder().encode(text);
  const member = (kind, content) => {
    const header = new Uint8Array(512);
    header.set(bytes(`0${content.size.toString(8)}`.padStart(12, "0").slice(-12)), 124);
    header.set(bytes(`        ${kind}`), 148);
    header.set(bytes(`${header.reduce((a, b) => a + b).toString(8).padStart(6, "0")}\0`), 148);
    return [header, content, new Uint8Array(-content.size & 511)];
  };
  const members = files.flatMap(([path, file]) => [...member("L", new Blob([`${path}\0`])), ...member("0", file)]);
  return new Blob([...members, new Uint8Array(1024)]);
}

async function* lines(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  for (let rest = "", part; !(part = await reader.read()).done;) {
    const whole = (rest + part.value).split("\n");
    rest = whole.pop();
    yield* whole.map((line) => JSON.parse(line));
  }
  throw new TypeError("the answer was cut off");
}

async function askOfRun(input, query, extras, signal) {
  const same = input.extras?.length === extras.length && extras.every(([, file], n) => file === input.extras[n][1]);
  if (!same || !input.run) {
    // An example's archive has to come last, since it ends as one does.
    const archive = input.archive ? new Blob([tar(extras).slice(0, -1024), input.archive]) : tar([...input.files, ...extras]);
    if (archive.size > KNOWN.largestRun) {
      throw new Refusal({ error: `This is ${megabytes(archive.size)}, and the server takes ${megabytes(KNOWN.largestRun)}. Split it.` });
    }
    Object.assign(input, { run: await upload(archive, signal), extras });
  }
  let response, first;
  try {
    response = await ask(`runs/${input.run}/${route()}?${query}`, signal, "");
  } catch (error) {
    if (error.details?.status !== 404 || !same) throw error;
    return askOfRun(Object.assign(input, { extras: null }), query, extras, signal); // newer runs took its place
  }
  for await (const line of lines(response)) {
    if (line.status === 200) return line;
    if (line.status) throw new Refusal(line);
    if (!line.total) advance(line.waiting ? "Waiting for another run to end…" : "Reading the files…");
    else if (line.done === line.total) advance("Drawing…");
    else {
      first ??= line.done ? { done: line.done, time: Date.now() } : undefined;
      const seconds = first && (Date.now() - first.time) / (line.done - first.done) * (line.total - line.done) / 1000;
      const left = line.done - first?.done > 3 ? ` About ${seconds > 90 ? `${Math.round(seconds / 60)} min` : `${Math.ceil(seconds)} s`} left.` : "";
      advance(`${line.done} of ${line.total} shots${line.failed ? `, ${line.failed} failed` : ""}.${left}`, line.done, line.total);
    }
  }
}

async function answerFor(input, signal) {
  const inputs = all("[name]", $(route())).filter(filled), ofOneFile = KNOWN.ofOneFile[route()], extras = [];
  const query = new URLSearchParams(inputs.map(({ name, files, value }) => {
    if (!files) return [name, value.trim()];
    extras.push(...[...files].map((file) => [`.${name}/${file.name}`, file])); // hidden, so not taken for shots
    return [name, files.length > 1 ? `.${name}` : extras.at(-1)[0]];
  }));
  const [path, file] = input.files?.length === 1 ? input.files[0] : [];
  if (file && query.has("index")) query.delete("stack");
  const alone = file && !path.includes("/") && file.size <= KNOWN.largest
    && inputs.every(({ name, files }) => !files && (ofOneFile.includes(name) || !query.has(name)));
  query.set("attach", "png,npz");
  if ((drawnNarrow = PHONE.matches)) query.set("narrow", true);
  if (input.replaced) query.set("ignore_config", true);
  if (alone) return (await ask(`${route()}?${query}`, signal, file)).json();
  return askOfRun(input, query, extras, signal);
}

// A browser reports a file that it cannot read just as it does a server that is gone.
async function causeOf(error, files) {
  if (error.details?.status === 401) return "Give the server's token, which is its BEC_RAY_TOKEN, in the field above.";
  if (error instanceof Refusal) return error.message.replace(/^the file: (.)/, (_, letter) => letter.toUpperCase());
  for (const [path, file] of files) {
    const unread = await file.slice(0, 1).arrayBuffer().then(() => false, () => true);
    if (unread) return `${path} was changed, moved or locked after you chose it. Choose it again.`;
  }
  const there = await fetch("health").then(() => true, () => false);
  return there ? `The server is running, but this went wrong on the way: ${error.message}. Try again.`
    : "No answer came. Check that the server is running.";
}

// Does `work` in place of whatever is under way, and explains its failure.
async function attempt(name, files, work) {
  clear();
  const { signal } = (pending = new AbortController());
  advance(`Working on ${name}…`);
  $("working").scrollIntoView({ block: "nearest" });
  try {
    await work(signal);
  } catch (error) {
    const cause = signal.aborted || await causeOf(error, files);
    if (signal.aborted) return;
    say(cause.startsWith(name) ? cause : `${name}: ${cause}`, true);
    offer(error.details ?? {});
    if (error.details?.status === 401) $("token").focus();
  }
  if (signal.aborted) return;
  $("working").hidden = true;
  $("status").scrollIntoView();
}

function run(input = given[route()]) {
  if (!(given[route()] = input)) return;
  $(route()).querySelector("button").disabled = false;
  const chosen = all("[type=file]", $(route())).flatMap(({ files }) => [...files].map((file) => [file.name, file]));
  return attempt(input.name, [...input.files ?? [], ...chosen], async (signal) => show(await answerFor(input, signal), input));
}

// ---- Taking files

// An example's settings must never be taken for those of the user's own files.
function endExample(form = route()) {
  for (const [input, mine, its] of given[form]?.replaced ?? []) if (input.value === its) input.value = mine;
  if (given[form]?.replaced) delete given[form];
  markGroups();
}

function tryExample(name) {
  return attempt("the example", [], async (signal) => {
    const file = await (await ask(`examples/${name}`, signal)).blob();
    endExample();
    const replaced = all("[name]:not([type=file])", $(route())).map((input) => [input, input.value, KNOWN.examples[name][input.name] ?? ""]);
    for (const [input, , its] of replaced) input.value = its;
    for (const input of all("[type=file]", $(route()))) input.value = "";
    markGroups();
    run({ name: `Simulated ${name}`, replaced, ...(name.endsWith(".tar") ? { archive: file } : { files: [[name, file]] }) });
  });
}

async function take(chosen) {
  const shown = chosen.filter(([path]) => !/(^|\/)\./.test(path));
  const labs = shown.filter(([path]) => /\.toml$/i.test(path)), files = shown.filter((each) => !labs.includes(each));
  if (!shown.length) return clear("That holds no files, or only hidden ones.", true);
  endExample();
  if (labs.length > 1) return clear(`There are several lab files: ${labs.map(([path]) => path).join(", ")}. Give one.`, true);
  const top = new Set(files.map(([path]) => path.split("/")[0]));
  const input = files.length ? { name: top.size === 1 ? [...top][0] : `${files.length} files`, files } : undefined;
  if (!labs.length) return run(input);
  await attempt(labs[0][0], labs, async (signal) => {
    const values = await (await ask("lab", signal, labs[0][1])).json(), missing = new Set();
    for (const form of ["reconstruct", "fringes"]) {
      endExample(form);
      for (const [name, value] of Object.entries(values)) {
        const each = field(name, form);
        if (each?.type !== "file") each && (each.value = value);
        else if (form === route() && !filled(each)) missing.add(name);
      }
    }
    markGroups();
    if (missing.size) {
      if (input) given[route()] = input;
      const names = [...missing].map((name) => values[name]).join(" and ");
      throw new Refusal({ error: `It names ${names}, which a page cannot open by itself. Choose that here.`, fields: [...missing] });
    }
    say(`${labs[0][0]} has filled in the settings for images and fringes.`);
    if (input) run(input);
  });
}

async function filesIn(entry) {
  if (entry.isFile) return [[entry.fullPath.slice(1), await new Promise(entry.file.bind(entry))]];
  const reader = entry.createReader(), entries = [];
  for (let some; (some = await new Promise(reader.readEntries.bind(reader))).length;) entries.push(...some);
  return (await Promise.all(entries.map(filesIn))).flat();
}

// ---- Showing

function say(text, error = false) {
  Object.assign($("status"), { textContent: text, className: error ? "error" : "" });
}

function advance(text, done, total) {
  say(text);
  $("working").hidden = false;
  if (total) $("progress").value = done / total;
  else $("progress").removeAttribute("value");
}

function clear(text = "", error = false) {
  pending?.abort();
  say(text, error);
  for (const id of ["working", "offer", "result"]) $(id).hidden = true;
}

function markGroups() {
  for (const group of all("details")) {
    const set = all("[name]", group).filter(filled).length;
    group.querySelector("b").textContent = set ? `(${set} set)` : "";
  }
}

// The fields that a refusal names, again beside it, and a button for each value that would do.
function offer({ fields = [], choices = {} }) {
  const named = fields.map((name) => field(name)).filter(Boolean);
  $("offer").hidden = !named.length;
  $("offer").firstChild.replaceChildren(...named.map((original) => {
    const label = original.parentElement.cloneNode(true), copy = label.querySelector("[name]");
    const property = original.type === "file" ? "files" : "value";
    copy[property] = original[property];
    copy.oninput = () => { original[property] = copy[property]; };
    return label;
  }));
  $("choices").replaceChildren(...Object.entries(choices).flatMap(([name, labels]) => Object.entries(labels).map(([value, label]) =>
    make("button", { textContent: label || value, onclick: () => { field(name).value = value; markGroups(); } }))));
}

const columns = (answer, first, names) => answer[Object.values(names)[0]].map((_, n) => ({
  ...first(n), ...Object.fromEntries(Object.entries(names).filter(([, key]) => answer[key]).map(([name, key]) => [name, answer[key][n]])),
}));
const same = (...keys) => Object.fromEntries(keys.map((key) => [key, key]));
const ESTIMATES = {
  q: "Q", lambda_t_um: "λ_T (µm)", psf_um: "blur (µm)", fit_noise_rad: "fit noise (rad)", scatter: "scatter",
  density_drop: "density drop", tof_ms: "flight (ms)",
};
// Each kind of answer as a headline, sentences, and the rows of a table.
const views = {
  reconstruction: (a) => [
    a.verdict === "undetermined" ? a.verdict : `${a.verdict}, ${count(a.vortices.length, "vortex", "vortices")}`,
    [a.reason, a.vortices.some((v) => v.charge) && a.note, `Input: ${a.shot.unit}.`, ...a.shot.notes], a.vortices],
  run: (a) => [Object.entries(a.verdicts).map(([verdict, n]) => `${n} ${verdict}`).join(", "), [], []],
  fringes: (a) => ["fringes", [a.summary, "Error bars and phase_error are one standard error.", ...a.shot?.notes ?? []],
    Array.isArray(a.phase[0]) ? [] : columns(a, (row) => ({ row }), same("phase", "phase_error", "contrast", "period_um"))],
  encoding: (a) => [count(a.latent.length, "shot"), [], columns(
    a, (shot) => ({ shot, ...(a.names.length > 1 && { setting: a.names[a.setting[shot]] }) }), same("latent", "coherence", "winding", "soliton"))],
  inference: (a) => [a.verdict, [...a.summary.split("\n"), a.drift], a.verdict !== "thermal" ? [] : Object.entries(ESTIMATES).map(
    ([key, quantity]) => ({ quantity, value: a[key].value, "80% interval from": a[key].low, to: a[key].high ?? "∞" }))],
};

function show(answer, input) {
  const [headline, words, rows] = views[answer.kind](answer), { failures = [], notes = [], stored = [] } = answer;
  const cells = rows.length ? [Object.keys(rows[0]), ...rows.map(Object.values)] : [];
  const brief = (value) => (typeof value === "number" ? +value.toFixed(3) : value ?? "–");
  // A spreadsheet would run a file's name that begins like a formula.
  const quoted = (value) => (typeof value === "string" ? `"${value.replace(/^[=+\-@\t\r]/, "'$&").replaceAll('"', '""')}"` : value);
  const decoded = (text) => text && Uint8Array.from(atob(text), (letter) => letter.charCodeAt(0));
  const csv = cells.map((line) => `${line.map((value, n) => (line === cells[0] ? value : quoted(value)))}\n`).join("");
  const files = Object.entries({ npz: decoded(answer.npz), png: decoded(answer.png), csv }).filter(([, content]) => content);
  const stem = input.name.replace(/\.[^.]*$/, "");
  $("headline").textContent = `${input.name}: ${headline}`;
  $("words").textContent = [...new Set([...words, ...notes].filter(Boolean))].join("\n");
  $("failures").replaceChildren(...[...failures.slice(0, 3), ...(failures.length > 3 ? [`${failures.length - 3} more failed.`] : [])]
    .map((textContent) => make("li", { textContent })));
  $("picture").hidden = !answer.png;
  if (answer.png) $("picture").src = `data:image/png;base64,${answer.png}`;
  // A new frame each time, since a frame that is sent elsewhere adds to the browser's history.
  $("frame").replaceChildren(...(stored.includes("report.html")
    ? [make("iframe", { id: "report", title: "The run's report", src: `runs/${input.run}/report.html` })] : []));
  for (const link of $("downloads").children) URL.revokeObjectURL(link.href);
  $("downloads").replaceChildren(
    ...files.map(([suffix, content]) => make("a", {
      textContent: `Download .${suffix}`, download: `${stem}-${answer.kind}.${suffix}`, href: URL.createObjectURL(new Blob([content])),
    })),
    ...stored.map((name) => make("a", { textContent: `Download ${name}`, download: `${stem}-${name}`, href: `runs/${input.run}/${name}` })));
  $("table").replaceChildren(...cells.slice(0, 1001).map((line, n) => {
    const row = make("tr");
    row.append(...line.map((value) => make(n ? "td" : "th", { textContent: brief(value) })));
    return row;
  }));
  $("result").hidden = false;
  offer(answer);
  say(rows.length > 1000 ? "The table shows the first 1000 rows. The downloads hold all." : "");
}

function showTab() {
  for (const name of ROUTES) $(name).hidden = name !== route();
  for (const radio of all("[name=route]")) radio.checked = radio.value === route();
  for (const button of all("[data-route]")) button.hidden = button.dataset.route !== route();
  markGroups();
}

const pathed = (files) => [...files].map((file) => [file.webkitRelativePath || file.name, file]);
window.onpageshow = showTab;
window.onhashchange = () => { clear(); showTab(); };
window.onpagehide = () => { for (const form of ROUTES) endExample(form); };
PHONE.onchange = () => setTimeout(() => { if ($("picture").checkVisibility() && PHONE.matches !== drawnNarrow) run(); }, 500);
document.querySelector("nav").onchange = ({ target }) => {
  history.pushState(null, "", `#tab=${target.value}`);
  window.onhashchange();
};
document.oninput = markGroups;
document.onsubmit = (event) => { event.preventDefault(); run(); };
$("stop").onclick = () => clear("Stopped. “Run again” goes on from the shots that are finished.");
$("drop").onclick = ({ target: { dataset } }) => (dataset.example ? tryExample(dataset.example) : $(dataset.opens)?.click());
$("file").onchange = $("folder").onchange = ({ target }) => { take(pathed(target.files)); target.value = ""; };
document.ondragover = (event) => { event.preventDefault(); $("drop").className = "over"; };
document.ondragleave = () => { $("drop").className = ""; };
document.ondrop = async (event) => {
  $("drop").className = "";
  const { files, items } = event.dataTransfer;
  if (event.target.type === "file" || !files.length) return;
  event.preventDefault();
  const entries = [...items].map((item) => item.webkitGetAsEntry()).filter(Boolean);
  try {
    take(entries.some((entry) => entry.isDirectory) ? (await Promise.all(entries.map(filesIn))).flat() : pathed(files));
  } catch (error) {
    clear(`That folder cannot be read: ${error.message}`, true);
  }
};
showTab();
