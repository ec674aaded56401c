package api

func (a *API) pairingRoutes() {
}
