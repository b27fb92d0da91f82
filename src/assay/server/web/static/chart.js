// Draws a rate over time with plotly. It is handed numbers and our own words only: plotly reads markup in text.
// Even our own has no tag but <br>, since plotly turns the others into inline styles, which our policy refuses.

const DAY = 86_400_000;
const element = document.getElementById("chart");
const series = JSON.parse(element.dataset.series);

function colour(name) {
  element.style.color = `var(--${name})`;
  return getComputedStyle(element).color;
}

const faded = (rgb, opacity) => rgb.replace("rgb", "rgba").replace(")", `, ${opacity})`);

/** The interval as closed shapes, one for each stretch that has results. */
function band() {
  const stretches = [[]];
  series.lows.forEach((low, at) => (low === null ? stretches.push([]) : stretches.at(-1).push(at)));
  const around = (upper, lower) =>
    stretches.flatMap((ats) => [...ats.map((at) => upper[at]), ...ats.map((at) => lower[at]).reverse(), null]);
  return { x: around(series.times, series.times), y: around(series.highs, series.lows) };
}

function marks() {
  const { versions = [], changed } = JSON.parse(document.getElementById("diagnosis").dataset.marks ?? "{}");
  const all = versions.map(([version, at]) => ({ at, text: `v${version}`, color: colour("muted"), y: 1 }));
  return changed ? [...all, { at: changed, text: "Change", color: colour("warn"), y: 0 }] : all;
}

function draw() {
  const [accent, muted, line, panel] = ["accent-mark", "muted", "line", "panel"].map(colour);
  const traces = [
    { ...band(), mode: "none", fill: "toself", fillcolor: faded(accent, 0.16), hoverinfo: "skip" },
    {
      x: series.times,
      y: series.values,
      customdata: series.labels,
      mode: "lines+markers",
      line: { color: accent, width: 2 },
      marker: { size: series.times.length > 40 ? 3 : 6 },
      cliponaxis: false,
      hovertemplate: "%{customdata[0]}<br>%{customdata[1]}<br>%{customdata[2]}<extra></extra>",
    },
  ];
  const axis = { fixedrange: true, zeroline: false, automargin: true, ticklabelstandoff: 8 };
  const font = { family: getComputedStyle(element).fontFamily, size: 11.5, color: muted };
  const layout = {
    font,
    margin: { t: 14, r: 20, b: 28, l: 56 },
    paper_bgcolor: panel,
    plot_bgcolor: panel,
    showlegend: false,
    hovermode: "closest",
    hoverdistance: -1,
    hoverlabel: { align: "left", bgcolor: panel, bordercolor: colour("edge"), font: { ...font, color: colour("text") } },
    xaxis: {
      ...axis,
      type: "date",
      showgrid: false,
      range: series.range,
      tickformatstops: [
        { dtickrange: [null, DAY - 1], value: "%H:%M<br>%-d %b" },
        { dtickrange: [DAY, 27 * DAY], value: "%-d %b" },
      ],
    },
    yaxis: {
      ...axis,
      gridcolor: line,
      ticksuffix: series.percent ? "%" : "",
      nticks: 6,
      // Without an interval to show the noise, a narrow axis would make it look like a change.
      rangemode: series.lows.some((low) => low !== null) ? "normal" : "tozero",
      autorangeoptions: series.percent ? { clipmin: 0, clipmax: 100 } : {},
    },
    shapes: marks().map(({ at, color }) => ({
      type: "line", x0: at, x1: at, yref: "paper", y0: 0, y1: 1,
      line: { color, width: 1, dash: "3px,3px" },
    })),
    annotations: marks().map(({ at, text, color, y }) => ({
      x: at, y, yref: "paper", xanchor: "left", xshift: 3, text, font: { color }, showarrow: false,
    })),
  };
  Plotly.react(element, traces, layout, { displayModeBar: false, responsive: true });
}

draw();
document.addEventListener("swapped", draw);
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", draw);
