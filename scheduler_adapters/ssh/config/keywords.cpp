#include "scheduler_adapters/ssh/config/keywords.hpp"

#include <algorithm>
#include <string_view>

#include "common/text/text.hpp"

namespace xrun::ssh {
namespace {

constexpr std::string_view harmless_with_any_value[] = {
    // The ssh program is told to disregard these too.
    "batchmode", "clearallforwardings", "dynamicforward", "enableescapecommandline", "escapechar",
    "exitonforwardfailure", "forkafterauthentication", "forwardx11", "forwardx11timeout",
    "forwardx11trusted", "gatewayports", "ignoreunknown", "localcommand", "localforward",
    "permitlocalcommand", "remotecommand", "remoteforward", "requesttty", "sessiontype",
    "stdinnull", "xauthlocation",
    // These matter only after libssh2 has given up: for an unknown host, or a refused key.
    "challengeresponseauthentication", "connectionattempts", "gssapiauthentication",
    "hashknownhosts", "kbdinteractiveauthentication", "nohostauthenticationforlocalhost",
    "numberofpasswordprompts", "passwordauthentication", "stricthostkeychecking",
    // These do nothing without a ControlPath.
    "controlmaster", "controlpersist",
    // Messages, conveniences and relics.
    "addkeystoagent", "compression", "fingerprinthash", "loglevel", "protocol", "syslogfacility",
    "updatehostkeys", "useroaming", "visualhostkey"};

struct Default {
  std::string_view keyword;
  std::string_view value;
};

constexpr Default harmless_at_default[] = {
    {"batchmode", "yes"},     {"canonicalizehostname", "no"},      {"controlpath", "none"},
    {"forwardagent", "no"},   {"gssapidelegatecredentials", "no"}, {"gssapikeyexchange", "no"},
    {"gssapitrustdns", "no"}, {"hostbasedauthentication", "no"},   {"proxycommand", "none"},
    {"proxyjump", "none"},    {"pubkeyauthentication", "yes"},     {"stricthostkeychecking", "yes"},
    {"tunnel", "no"},         {"verifyhostkeydns", "no"},
};

}  // namespace

bool is_harmless(const ConfigLine& line) {
  // What the user has asked of this very job is done, or else named.
  if (!line.is_option && std::ranges::count(harmless_with_any_value, line.keyword) > 0) return true;
  if (line.arguments.size() != 1) return false;
  const std::string& value = line.arguments[0];
  if (line.keyword == "preferredauthentications") return split(value, ',')[0] == "publickey";
  return std::ranges::any_of(harmless_at_default, [&](const Default& harmless) {
    return harmless.keyword == line.keyword && harmless.value == value;
  });
}

}  // namespace xrun::ssh
