#include "common/containers/container_commands.hpp"

#include <sys/stat.h>

#include <filesystem>
#include <fstream>
#include <random>

#include "common/containers/script_words.hpp"
#include "common/os/random.hpp"
#include "unit/catch.hpp"

using namespace xrun;

namespace {

struct RankFolder {
  ~RankFolder() { std::filesystem::remove_all(root); }

  void write(const std::string& name, const std::string& text, mode_t mode = 0755) const {
    std::filesystem::create_directories((root / name).parent_path());
    std::ofstream(root / name) << text;
    chmod((root / name).c_str(), mode);
  }

  std::vector<ContainerCommand> find(std::string_view command, Environment environment = {}) const {
    environment["PATH"] = root / "bin";
    return find_container_commands({.argv = commands_in_script(command).at(0),
                                    .environment = std::move(environment),
                                    .directory = root});
  }

  // Throws unless there is a container.
  std::string cleaner(std::string_view command, Environment environment = {}) const {
    const auto cleaning = find(command, std::move(environment)).at(0).cleaning;
    return cleaning ? cleaning->cause : "";
  }

  Isolation isolation(std::string_view command) const { return find(command).at(0).isolation; }

  std::filesystem::path root =
      std::filesystem::temp_directory_path() / ("xrun-test-" + random_hex(12));
};

}  // namespace

TEST_CASE_METHOD(RankFolder, "a flag that cleans is found up to the image, and no further") {
  CHECK(cleaner("apptainer exec --nv -B /a --home /h --containall i.sif x") == "--containall");
  CHECK(cleaner("nice /opt/singularity -s -c my.conf run -ceB /a i.sif") == "-e");
  CHECK(cleaner("apptainer exec --env=A=b --cleanenv=true i.sif x") == "--cleanenv");
  CHECK(cleaner("bwrap --dev-bind / / --clearenv x") == "--clearenv");
  CHECK(cleaner("apptainer exec i.sif perl -e 1").empty());
  CHECK(cleaner("apptainer exec -B/etc -c -W -e i.sif x").empty());
  CHECK(cleaner("apptainer exec --cleanenv=false i.sif x").empty());
  CHECK(find("apptainer build -e i.sif i.def").empty());
  CHECK(find("python train.py --runtime apptainer").empty());
}

TEST_CASE_METHOD(RankFolder, "variables clean too, unless a flag says otherwise") {
  const Environment clean{{"SINGULARITY_CLEANENV", "1"}};
  CHECK(cleaner("apptainer exec i x", clean) == "SINGULARITY_CLEANENV");
  CHECK(cleaner("apptainer exec --cleanenv=0 i x", clean).empty());
  CHECK(cleaner("sh -c 'unset SINGULARITY_CLEANENV; apptainer exec i x'", clean).empty());
  CHECK(cleaner("apptainer exec i x", {{"APPTAINER_CLEANENV", "False"}}).empty());
  CHECK(cleaner("env APPTAINER_COMPAT=1 apptainer exec i x") == "APPTAINER_COMPAT");
}

TEST_CASE_METHOD(RankFolder, "a command that hands the rank in is not warned of") {
  CHECK(cleaner("sh -c 'apptainer exec -e --env RANK=$RANK i x'").empty());
  CHECK(cleaner("sh -c 'APPTAINERENV_PMI_RANK=$PMI_RANK apptainer exec -e i x'").empty());
  CHECK(cleaner("bash -c 'apptainer exec -e --env-file <(env | grep PMI) i x'").empty());
  CHECK(cleaner("apptainer exec -e --env A=1 --env-file f i x") == "-e");
  CHECK(cleaner("apptainer exec -e --env A=1,SLURM_PROCID=0 i x").empty());
  CHECK(cleaner("bwrap --clearenv --setenv RANK 0 x").empty());
}

TEST_CASE_METHOD(RankFolder, "a name that merely ends in RANK hands no rank in") {
  CHECK(cleaner("apptainer exec -e --env LORA_RANK=8 i x") == "-e");
  CHECK(cleaner("apptainer exec -e --env=OPTIONS=RANK=8 i x") == "-e");
  CHECK(cleaner("apptainer exec -e i x", {{"APPTAINERENV_LORA_RANK", "8"}}) == "-e");
  CHECK(cleaner("bwrap --clearenv --setenv LORA_RANK 8 x RANK") == "--clearenv");
}

TEST_CASE_METHOD(RankFolder, "a program's argument is no runtime") {
  for (const char* command : {"sh -c 'exec $0' x --sandbox bwrap", "x --sandbox bwrap --epochs 3",
                              "x --mode unshare -prefix a", "sh -c 'echo apptainer exec -e i'"}) {
    CHECK(find(command).empty());
  }
  for (const char* command : {"nice bwrap --ro-bind / / x", "nice unshare --map-user=1 x",
                              "nice unshare -Ur x", "sh -c 'exec bwrap $FLAGS x'"}) {
    CHECK(find(command).size() == 1);
  }
}

TEST_CASE_METHOD(RankFolder, "a container is in doubt wherever its script may pass it by") {
  const auto doubt = [&](const std::string& script, const Environment& environment = {}) {
    write("run", script);
    return find("./run", environment).at(0).doubtful_in;
  };
  write("inner.sh", "apptainer exec i x");
  for (const char* script :
       {"if [ -n \"$A\" ]; then exec apptainer exec i x; fi",
        "test $A && exec x\napptainer exec i x", "case $A in a) apptainer exec i x;; esac",
        "boxed() {\napptainer exec i x\n}", "for i in $A; do apptainer exec $i x; done",
        "cat <<E\napptainer exec i x\nE"}) {
    CHECK(doubt(script) == "'./run'");
    CHECK(doubt(script, {{container_variable, "1"}}).empty());
    CHECK(find("./run", {{container_variable, "0"}}).empty());
  }
  CHECK(doubt("x || ./inner.sh") == "'./inner.sh'");
  CHECK(doubt("x --setup inner.sh") == "'inner.sh'");
  CHECK(doubt("for a in b; do export $a=1; done\nexec ./inner.sh").empty());
  CHECK(find("sh -c 'x || apptainer exec i x'").at(0).doubtful_in == "the command");
}

TEST_CASE_METHOD(RankFolder, "shell scripts are read, and other files are not") {
  const std::string text =
      "# apptainer exec --compat\ncat <<E\nit's\nE\n"
      "\"$APPTAINER\" exec -B $(dirname \"$0\"):/a \\\n  $FLAGS --cleanenv $IMAGE perl -C";
  write("bin/boxed", "#!/usr/bin/env bash\n" + text);
  write("plain", text);
  write("outer.sh", "#!/bin/sh\r\n./outer.sh\r\n");
  write("python", "#!/usr/bin/python3\n" + text);
  write("i.sif", std::string("#!/usr/bin/env run-singularity\n\0SIF_MAGIC", 41));
  for (const char* command :
       {"boxed x", "./plain", "time bash -x plain", "sh -ec 'cd .; bin/boxed'"}) {
    CHECK(cleaner(command) == "--cleanenv");
  }
  CHECK(cleaner("./i.sif", {{"APPTAINER_CLEANENV", "1"}}) == "APPTAINER_CLEANENV");
  REQUIRE(mkfifo((root / "pipe.sh").c_str(), 0600) == 0);
  for (const char* command : {"./python", "cat plain", "./outer.sh", "sh pipe.sh", "./absent"}) {
    CHECK(find(command).empty());
  }
}

TEST_CASE_METHOD(RankFolder, "only namespaces of a rank's own hide the other ranks") {
  for (const char* command : {"apptainer exec -u i x", "unshare -Ur x", "bwrap --unshare-user x"}) {
    CHECK(isolation(command) == Isolation::user);
  }
  for (const char* command : {"apptainer exec --pid -u i x", "apptainer exec -C i x",
                              "unshare -r -fp x", "bwrap --unshare-all x"}) {
    CHECK(isolation(command) == Isolation::pid);
  }
  for (const char* command : {"apptainer exec -u --sharens i x", "apptainer exec instance://i x",
                              "unshare --net cp -r", "bwrap --userns 3 x"}) {
    CHECK(isolation(command) == Isolation::none);
  }
}

TEST_CASE_METHOD(RankFolder, "jumbled scripts are read to their end") {
  const std::vector<std::string> pieces{"apptainer ", "exec ", "-", "--",  "e",  "=",
                                        "$(",         ")",     "'", "\"",  "\\", " ",
                                        "\n",         "#",     ";", "sh ", "-c "};
  std::mt19937 random(1);
  for (int round = 0; round < 500; ++round) {
    std::string script = ": ";
    for (int i = 0; i < 12; ++i) script += pieces[random() % pieces.size()];
    const auto found =
        find_container_commands({.argv = {"sh", "-c", script + "\n\napptainer exec -C i x"}});
    REQUIRE((!found.empty() && found.back().cleaning));
  }
}
