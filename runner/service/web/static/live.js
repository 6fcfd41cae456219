// Starts what every page does in a browser. Each page also works without scripts.
import "./forms.js";
import "./files.js";
import { follow } from "./updates.js";

function reveal() {
  let fold = document.getElementById(location.hash.slice(1))?.closest("details");
  for (; fold; fold = fold.parentElement.closest("details")) fold.open = true;
}

addEventListener("hashchange", reveal);
reveal();
if (document.body.hasAttribute("data-live")) follow();
