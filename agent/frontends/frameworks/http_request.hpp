#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace xrun {

struct HttpRequest {
  std::string method;
  std::string target;
  std::string body;
};

struct HttpResponse {
  int status = 200;
  std::string body;

  // As sent. It announces that the connection will close.
  std::string bytes() const;
};

// Reads one HTTP/1 request whose body, if any, has a Content-Length. It holds only bytes that have
// arrived, and never more than its limits.
class HttpRequestParser {
 public:
  static constexpr size_t max_head_bytes = 8192;

  explicit HttpRequestParser(size_t max_body_bytes) : max_body_bytes_(max_body_bytes) {}

  // Ignores whatever follows the request or a refusal.
  void feed(std::string_view bytes);

  // Null until all of it has come.
  const HttpRequest* request() const;
  // What to answer if the bytes are no such request.
  const std::optional<HttpResponse>& refusal() const { return refusal_; }

 private:
  void take_line(std::string_view line);
  void take_request_line(std::string_view line);
  void take_header(std::string_view line);
  void refuse(int status, const std::string& reason);

  size_t max_body_bytes_;
  size_t head_bytes_ = 0;
  std::string line_;
  bool in_body_ = false;
  std::optional<size_t> body_bytes_;
  HttpRequest request_;
  std::optional<HttpResponse> refusal_;
};

}  // namespace xrun
