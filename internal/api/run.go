package api

func (a *API) runRoutes() {
}
