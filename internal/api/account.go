package api

func (a *API) accountRoutes() {
}
