// Only the browser knows an address's #anchor, so this carries it through the sign-in.
const next = document.querySelector("input[name=next]");
if (!next.value.includes("#")) next.value += location.hash;
const query = `?next=${encodeURIComponent(next.value)}`;
document.getElementById("provider")?.setAttribute("href", `/signin/oidc${query}`);
if (next.hasAttribute("data-retry")) location.replace(`/signin${query}`);
