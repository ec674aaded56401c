package console

import "github.com/legate/legate/internal/console/ui"

func settingsPage() page {
	return page{show: showSettings, actions: actions{"consent": answerConsent}}
}

func showSettings(v *visit) error {
	if v.asksConsent() {
		return showConsent(v)
	}
	return v.render("Agents and sign-in", deviceCodeView(ui.Form{}))
}
