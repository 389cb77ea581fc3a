#include "agent/frontends/frameworks/http_request.hpp"

#include <fmt/core.h>

#include <charconv>

#include "common/text/text.hpp"

namespace xrun {
namespace {

std::string_view reason_phrase(int status) {
  switch (status) {
    case 200: return "OK";
    case 400: return "Bad Request";
    case 403: return "Forbidden";
    case 404: return "Not Found";
    case 411: return "Length Required";
    case 413: return "Content Too Large";
    case 414: return "URI Too Long";
    case 431: return "Request Header Fields Too Large";
    case 501: return "Not Implemented";
    case 507: return "Insufficient Storage";
    default: return "";
  }
}

}  // namespace

std::string HttpResponse::bytes() const {
  return fmt::format("HTTP/1.1 {} {}\r\nContent-Length: {}\r\nConnection: close\r\n\r\n", status,
                     reason_phrase(status), body.size()) +
         body;
}

void HttpRequestParser::feed(std::string_view bytes) {
  for (; !bytes.empty() && !in_body_ && !refusal_; bytes.remove_prefix(1)) {
    if (++head_bytes_ > max_head_bytes) {
      refuse(431, fmt::format("the request's head is longer than {} bytes", max_head_bytes));
    } else if (bytes.front() == '\n') {
      if (line_.ends_with('\r')) line_.pop_back();
      take_line(line_);
      line_.clear();
    } else {
      line_ += bytes.front();
    }
  }
  if (in_body_) request_.body += bytes.substr(0, body_bytes_.value_or(0) - request_.body.size());
}

const HttpRequest* HttpRequestParser::request() const {
  return in_body_ && request_.body.size() == body_bytes_.value_or(0) ? &request_ : nullptr;
}

void HttpRequestParser::take_line(std::string_view line) {
  if (request_.method.empty()) return take_request_line(line);
  if (!line.empty()) return take_header(line);
  in_body_ = true;
}

void HttpRequestParser::take_request_line(std::string_view line) {
  const std::vector<std::string_view> words = split(line, ' ');
  if (words.size() != 3 || words[0].empty() || !words[1].starts_with('/') ||
      (words[2] != "HTTP/1.0" && words[2] != "HTTP/1.1")) {
    return refuse(400, "the first line is not METHOD /PATH HTTP/1.1");
  }
  request_.method = words[0];
  request_.target = words[1];
}

void HttpRequestParser::take_header(std::string_view line) {
  const size_t colon = line.find(':');
  const std::string name = to_lower(line.substr(0, colon));
  if (colon == std::string_view::npos || name.empty() || trim(name) != name) {
    return refuse(400, "a header is not NAME: VALUE");
  }
  if (name == "transfer-encoding") return refuse(411, "give a Content-Length, not an encoding");
  if (name != "content-length") return;

  const std::string_view digits = trim(line.substr(colon + 1));
  size_t length = 0;
  const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), length);
  if (digits.empty() || end != digits.data() + digits.size() || body_bytes_) {
    return refuse(400, "Content-Length is not one number");
  }
  if (error != std::errc() || length > max_body_bytes_) {
    return refuse(413, fmt::format("the body is longer than {} bytes", max_body_bytes_));
  }
  body_bytes_ = length;
}

void HttpRequestParser::refuse(int status, const std::string& reason) {
  refusal_ = {status, reason + "\n"};
}

}  // namespace xrun
