#include "launcher/doctor/findings/findings.hpp"

#include <algorithm>
#include <climits>

#include "unit/catch.hpp"

using namespace xrun;

namespace {

std::optional<doctor::FindingLine> read_back(std::string line) {
  REQUIRE(std::ranges::count_if(line, [](char c) { return c == '\n' || c == '\r'; }) == 1);
  REQUIRE(line.size() <= PIPE_BUF);
  line.pop_back();
  return doctor::from_line(line);
}

}  // namespace

TEST_CASE("a finding travels in one line, whatever bytes its numbers hold") {
  for (int byte = 0; byte < 256; ++byte) {
    const auto value = static_cast<uint64_t>(byte) * 0x0101010101010101;
    const auto line = read_back(doctor::to_line(7, doctor::Limits{value, doctor::unlimited}));
    REQUIRE(line);
    CHECK(line->node == 7);
    CHECK(std::get<doctor::Limits>(line->finding).memlock == value);
    CHECK(std::get<doctor::Limits>(line->finding).open_files == doctor::unlimited);
  }
}

TEST_CASE("a finding's long text is cut to fit a pipe, and its subject is kept") {
  const std::string name = doctor::subject_for(std::string(5000, 'n') + "\n\xff");
  const doctor::ProgramFact sent{doctor::ProgramFact::Kind::link, name,
                                 "a\tb" + std::string(9000, '\n'), "libmpi.so"};
  const auto fact = std::get<doctor::ProgramFact>(read_back(doctor::to_line(0, sent))->finding);
  CHECK(fact.name == name);
  CHECK(fact.library == "libmpi.so");
  CHECK(fact.text.starts_with("a b  "));
}

TEST_CASE("other output, cut lines and another build's lines are no findings") {
  std::string line = doctor::to_line(0, doctor::RdmaDevice{"mlx5_0"});
  line.pop_back();
  REQUIRE(doctor::from_line(line));
  CHECK(!doctor::from_line(line.substr(0, line.size() - 1)));
  CHECK(!doctor::from_line(line + "x"));
  CHECK(!doctor::from_line("xrun-finding-0" + line.substr(doctor::findings_format.size())));
  CHECK(!doctor::from_line(std::string(doctor::findings_format) + "\t0\t200\t"));
  CHECK(!doctor::from_line("Welcome to node1"));
}
