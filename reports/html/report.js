// Draws each figure's chart from the rows of its table. Series differ in shape or dash as well as in colour, and the
// colours are Okabe and Ito's, which colour-blind readers can tell apart.
"use strict";

const [blue, orange, vermilion, grey] = ["#0072b2", "#e69f00", "#d55e00", "#7a828a"];

function series(label, data, colour, style) {
  return {label, data, borderColor: colour, backgroundColor: colour, ...style};
}

function axis(text, settings) {
  return {type: "linear", title: {display: true, text}, ...settings};
}

function chosen(label, data) {
  return series(label, data, "#000", {backgroundColor: orange, pointStyle: "rectRot", pointRadius: 8, order: -1});
}

function guide(label, data, borderDash) {
  return series(label, data, grey, {showLine: true, borderDash, borderWidth: 1.5, pointRadius: 0, pointStyle: "line"});
}

const charts = {
  scaling(rows) {
    const curve = rows.filter(row => row.ideal);
    const along = key => curve.map(row => ({x: row.x, y: Number(row[key])}));
    const band = {showLine: true, pointRadius: 0, borderWidth: 0, pointStyle: "rect"};
    const top = 1.25 * Math.max(...rows.map(row => Number(row.high ?? row.y)));
    return {
      datasets: [
        series("Predicted", curve, blue, {showLine: true}),
        series("80% range", along("high"), "#0072b22e", {...band, fill: "+1"}),
        series("", along("low"), "#0072b22e", band),
        guide("Ideal", along("ideal"), [6, 4]),
        series("Measured", rows.filter(row => row.kind === "measured"), vermilion,
               {pointStyle: "triangle", pointRadius: 7, order: -2}),
        series("Measured without servers", rows.filter(row => row.kind === "alone"), vermilion,
               {pointStyle: "rect", pointRadius: 6, order: -2}),
        chosen("This configuration", rows.filter(row => row.kind === "chosen")),
      ],
      // The ideal line may leave the chart, or a saturated curve would lie flat on the axis.
      scales: {x: axis("Workers", {min: 0, ticks: {precision: 0}}),
               y: axis("Samples a second", {min: 0, max: Number(top.toPrecision(2)), ticks: {includeBounds: false}})},
    };
  },

  frontier(rows, {deadline, budget, work}) {
    const of = (...kinds) => rows.filter(row => kinds.includes(row.kind));
    const span = (key, limit) => {
      const values = rows.map(row => row[key]).concat(limit ? [Number(limit)] : []);
      return [Math.min(...values), Math.max(...values)];
    };
    const [hours, costs] = [span("x", deadline), span("y", budget)];
    const scale = (text, [least, most]) => axis(text, most > 20 * least && least > 0 ? {
      type: "logarithmic",
      ticks: {maxRotation: 0, callback: value => /^[13]e/.test(value.toExponential()) ? value.toLocaleString() : null},
    } : {beginAtZero: true, grace: "5%"});
    return {
      datasets: [
        series("Frontier", rows.filter(row => row.frontier).sort((a, b) => a.x - b.x), blue, {showLine: true}),
        series("Other candidates", of("other"), grey, {pointStyle: "crossRot", pointRadius: 4}),
        guide("Deadline", deadline ? costs.map(y => ({x: Number(deadline), y})) : [], [6, 4]),
        guide("Budget", budget ? hours.map(x => ({x, y: Number(budget)})) : [], [2, 3]),
        chosen("This configuration", of("chosen")),
      ],
      scales: {x: scale(`Hours${work}`, hours), y: scale(`Cost${work}, USD`, costs)},
    };
  },
};

for (const figure of document.querySelectorAll("[data-chart]")) {
  const rows = [...figure.querySelectorAll("[data-x]")].map(({dataset}) =>
    ({...dataset, x: Number(dataset.x), y: Number(dataset.y)}));
  const {datasets, scales} = charts[figure.dataset.chart](rows, figure.dataset);
  const label = ({raw, dataset}) => `${raw.label ?? dataset.label}: ${raw.x.toLocaleString()}, ${raw.y.toLocaleString()}`;
  new Chart(figure.querySelector("canvas"), {
    type: "scatter",
    data: {datasets: datasets.filter(each => each.data.length > 0)},
    options: {
      animation: false,
      maintainAspectRatio: false,
      devicePixelRatio: Math.max(2, window.devicePixelRatio),  // Sharp in print too.
      scales,
      plugins: {
        legend: {labels: {usePointStyle: true, boxHeight: 7, filter: item => item.text}},
        tooltip: {callbacks: {label}},
      },
    },
  });
  figure.dataset.drawn = "yes";
}
