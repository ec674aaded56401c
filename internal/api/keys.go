package api

func (a *API) keysRoutes() {
}
