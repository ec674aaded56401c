package api

func (a *API) registryRoutes() {
}
