// Only the browser knows the user's time zone.
for (const time of document.querySelectorAll("time")) {
  time.textContent = new Date(time.dateTime).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });
}

// A deleted conversation's unsent message goes too.
for (const form of document.forms) {
  form.addEventListener("submit", () => sessionStorage.removeItem(form.dataset.key));
}
