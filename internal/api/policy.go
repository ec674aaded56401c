package api

func (a *API) policyRoutes() {
}
