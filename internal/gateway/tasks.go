package gateway

// TasksExtension names the modern era's tasks among capabilities.
const TasksExtension = "io.modelcontextprotocol/tasks"
