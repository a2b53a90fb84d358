const text = document.getElementById("text");
const ailing = document.getElementById("ailing");
const PAGE = Number(document.body.dataset.page);
const ESCAPES = { "&": "&amp;", "<": "&lt;", ">": "&gt;", '"': "&#34;", "'": "&#39;" };

// Only a page of each list is in the document. Each item waits as markup, in which all text is escaped already.
const lists = Array.from(document.querySelectorAll(".list"), (element) => {
  const list = { element, limit: PAGE, button: element.nextElementSibling };
  list.button.addEventListener("click", () => show(list, list.limit + PAGE));
  return list;
});

function items(list) {
  list.items ??= list.button.nextElementSibling.textContent.split("<wbr>").slice(1);
  return list.items;
}

function matches(list) {
  const wanted = text.value.trim().toLowerCase().replace(/[&<>"']/g, (sign) => ESCAPES[sign]);
  const onlyAiling = ailing.checked && list.element.id === "hosts";
  const rule = list.element.dataset.rule || "";
  if (wanted) list.texts ??= items(list).map((item) => `${item.replace(/<[^>]*>/g, " ")} ${rule}`.toLowerCase());
  return items(list).filter(
    (item, n) => (!wanted || list.texts[n].includes(wanted)) && (!onlyAiling || item.includes('class="host ailing"')),
  );
}

function show(list, limit) {
  const found = matches(list);
  list.limit = limit;
  list.element.innerHTML = found.slice(0, limit).join("");
  list.button.hidden = found.length <= limit;
  list.button.textContent = `${found.length - limit} more`;
  const rule = list.element.closest(".rule");
  if (rule) rule.hidden = !found.length;
}

function reveal() {
  const id = location.hash.slice(1);
  if (/^host-\d+$/.test(id) && !document.getElementById(id)) {
    const item = items(lists[0]).find((each) => each.includes(`id="${id}"`));
    lists[0].element.insertAdjacentHTML("afterbegin", item || "");
  }
  const target = document.getElementById(id);
  if (target) {
    target.open = true;
    target.scrollIntoView();
  }
}

text.form.addEventListener("input", () => lists.forEach((list) => show(list, PAGE)));
text.form.addEventListener("submit", (event) => event.preventDefault());
addEventListener("hashchange", reveal);
reveal();
