// Shows the budget, the model and the policies that go with the chosen agent.
import "./live.js";

function describe() {
  const form = document.getElementById("new");
  if (!form) return;
  const { agent, policy, project, model, budget_usd: budget } = form.elements;
  // The form's version is all that the settings offer, so it is drawn again only when they change.
  const offer = JSON.parse(form.dataset.version)[agent.value];
  const terms = offer.policies[policy.value];
  for (const option of policy.options) option.disabled = Boolean(option.value && offer.policies[option.value].refusal);
  model.placeholder = offer.model;
  budget.placeholder = terms.budget;
  document.getElementById("hint-budget_usd").textContent = terms.most;
  const isForeign = project.value && !offer.projects.includes(project.value);
  const problem = isForeign ? `Agent ${agent.value} does not work in ${project.value}. Choose another agent.` : terms.refusal;
  const note = document.getElementById("unusable");
  note.hidden = !problem;
  if (note.textContent !== problem) note.textContent = problem;
}

addEventListener("change", describe);
document.addEventListener("covey:updated", describe);
describe();
