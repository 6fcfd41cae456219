// A link to a run or to a decided approval names no tab, so it is sent on to the record, which holds those.

function followAnchor() {
  const name = location.hash.slice(1);
  if (!name || name.startsWith("now-") || document.getElementById(name)) return;
  if (document.getElementById(`${name}-settled`)) location.replace(`#${name}-settled`);
  else if (!new URLSearchParams(location.search).has("tab")) location.replace(`?tab=record#${name}`);
}

addEventListener("hashchange", followAnchor);
followAnchor();
