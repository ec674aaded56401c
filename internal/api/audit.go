package api

func (a *API) auditRoutes() {
}
