package api

func (a *API) approvalRoutes() {
}
