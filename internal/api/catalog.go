package api

func (a *API) catalogRoutes() {
}
