-- Drives `consign lsp` from a headless Neovim, which has job.yaml open. It exits with 1 if a step fails.

---@param what string
---@param has_happened fun(): boolean
local function expect(what, has_happened)
  assert(vim.wait(30000, has_happened), what)
end

---@param method string
---@param parameters table
---@return table
local function ask(method, parameters)
  local _, reply = next(vim.lsp.buf_request_sync(0, method, parameters, 30000))
  return reply.result
end

local succeeded, problem = pcall(function()
  vim.lsp.buf_attach_client(0, vim.lsp.start_client({ name = "consign", cmd = { "consign", "lsp" } }))
  vim.api.nvim_buf_set_lines(0, 0, -1, false, { "from: {inputDirectory: 订单😀, skipLine: 1}" })
  expect("a finding", function() return #vim.diagnostic.get(0) == 1 and vim.diagnostic.get(0)[1].code == "unknown-key" end)

  local fix = ask("textDocument/codeAction", vim.lsp.util.make_range_params(0, "utf-16"))[1]
  vim.lsp.util.apply_workspace_edit(fix.edit, "utf-16")
  assert(vim.api.nvim_get_current_line() == "from: {inputDirectory: 订单😀, skipLines: 1}", "the fix")
  expect("no finding", function() return #vim.diagnostic.get(0) == 0 end)

  vim.fn.search("skipLines")
  local position = vim.lsp.util.make_position_params(0, "utf-16")
  assert(ask("textDocument/hover", position).contents.value:find("title lines"), "hover text")
  assert(#ask("textDocument/completion", position) > 10, "completion")
end)
io.stderr:write(succeeded and "" or problem)
vim.cmd(succeeded and "quitall!" or "cquit")
