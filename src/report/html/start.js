
function showView() {
  const view = ["#graph", "#costs", "#passes"].includes(location.hash) ? location.hash : "#step";
  for (const tab of document.querySelectorAll("nav a")) {
    tab.classList.toggle("current", tab.hash === view);
    byId(tab.hash.slice(1) + "-view").hidden = tab.hash !== view;
  }
  byId("details").hidden = view === "#passes";
}

document.title = data.name + " – irc";
byId("name").textContent = data.name;
byId("meshes").textContent = data.meshes.join("; ") || "no mesh";
byId("totals").append(...data.totals.map(([what, figure]) => make("div", "", make("span", "faint", what, data.meshes.length ? ", each rank" : ""), amountOf(figure))));
for (const value of data.values) byId("names").append(new Option(value.name));
byId("search").onchange = ({ target }) => {
  const wanted = target.value.replace(/^%/, "");
  const found = values.get(wanted) ?? data.values.find((value) => value.name.includes(wanted));
  if (found) choose(found.name);
  else byId("details").replaceChildren(make("p", "", "No value has such a name."));
};
drawStep();
drawGraph();
drawCosts();
drawPasses();
window.onhashchange = showView;
showView();
choose(data.nodes[0].makes[0], 0);
