// What users read and link against must say what the product does.
#include "test/job/job.hpp"

#include <filesystem>
#include <fstream>
#include <regex>
#include <set>
#include <sstream>

namespace {

std::vector<std::string> words_from(const std::string &command) {
  const Outcome outcome = shell("(" + command + ")");
  EXPECT_SUCCEEDS(outcome);
  std::istringstream text(outcome.output);
  return {std::istream_iterator<std::string>(text), {}};
}

std::vector<std::string> exports_of(const std::string &library) {
  return words_from("nm -D --extern-only --defined-only -j \"$BUILD\"/lib/" + library +
                    " | sort -u");
}

std::vector<std::string> functions_in(const std::string &headers) {
  return words_from("cd \"$SOURCE/ompi/mca/coll/gpuccl/api\" && grep -oh 'gpuccl_[a-z0-9_]*(' " +
                    headers + " | tr -d '(' | sort -u");
}

TEST(Manual, ListsTheParametersOfTheTable) {
  const Outcome differences =
      shell(R"x(("$SOURCE/contrib/list-parameters" | diff - "$SOURCE/docs/parameters.md"))x");
  EXPECT_SUCCEEDS(differences);
}

TEST(Manual, HasEveryOptionOfTheTools) {
  for (const std::string tool : {"gpuccl-bench", "gpuccl-info"}) {
    const Outcome page = shell(R"(sed 's/\\//g' "$SOURCE/docs/man/)" + tool + ".1\"");
    const auto options = words_from("\"$BUILD/bin/" + tool + "\" --help | grep -o -- '--[a-z-]*'");
    EXPECT_GT(options.size(), 5U);
    for (const std::string &option : options) {
      EXPECT_THAT(page.output, HasSubstr(option));
    }
  }
}

TEST(Manual, HeaderToolsAndPackagesHaveOneVersion) {
  const auto parts = words_from(
      R"(sed -n 's/^#define GPUCCL_VERSION_[A-Z]* //p' "$SOURCE/ompi/mca/coll/gpuccl/api/gpuccl.h")");
  ASSERT_EQ(parts.size(), 3U);
  for (const std::string command :
       {R"("$BUILD/bin/gpuccl-info" --version)",
        R"(head -n 1 "$SOURCE/contrib/packaging/debian/changelog")",
        R"(cat "$SOURCE"/contrib/packaging/spack/*/*/packages/gpuccl/package.py)",
        R"(grep '^## ' "$SOURCE/CHANGELOG.md")"}) {
    EXPECT_THAT(shell(command).output, HasSubstr(parts[0] + "." + parts[1] + "." + parts[2]))
        << command;
  }
}

TEST(Manual, LinksLeadSomewhere) {
  namespace fs = std::filesystem;
  const auto text_of = [](const fs::path &page) {
    std::ifstream file(page);
    return std::string(std::istreambuf_iterator<char>(file), {});
  };
  const auto anchors_of = [&](const fs::path &page) {
    std::set<std::string> anchors{""};
    std::istringstream lines(text_of(page));
    for (std::string line; std::getline(lines, line);) {
      if (line.starts_with("#")) {
        line = std::regex_replace(line, std::regex("^#+ |[^\\w -]"), "");
        std::ranges::transform(line, line.begin(), [](char letter) {
          return letter == ' ' ? '-' : static_cast<char>(std::tolower(letter));
        });
        anchors.insert(line);
      }
    }
    return anchors;
  };
  const std::regex link(R"(\]\(([^#:)]*)#?([^:)]*)\))");
  for (const fs::path page : words_from(R"(ls "$SOURCE"/*.md; find "$SOURCE/docs" -name '*.md')")) {
    const std::string text = text_of(page);
    for (std::sregex_iterator next(text.begin(), text.end(), link), end; next != end; ++next) {
      const fs::path target = next->length(1) > 0 ? page.parent_path() / next->str(1) : page;
      EXPECT_TRUE(fs::exists(target) && anchors_of(target).contains(next->str(2)))
          << page << ": " << next->str();
    }
  }
}

TEST(Exports, AreOnlyThePublicNames) {
  using testing::Each;
  using testing::StartsWith;
  std::vector<std::string> names = functions_in("gpuccl.h gpuccl_cpu.h");
  names.insert(names.end(), {"MPI_Pack", "MPI_Unpack", "MPI_Sendrecv_replace",
                             "MPIX_Query_cuda_support", "MPIX_Query_rocm_support"});
  EXPECT_THAT(exports_of("libgpuccl.so.0"), testing::UnorderedElementsAreArray(names));
  EXPECT_THAT(exports_of("openmpi/mca_coll_gpuccl.so"),
              testing::AllOf(Each(StartsWith("mca_coll_gpuccl_")),
                             testing::Contains("mca_coll_gpuccl_component")));
  EXPECT_THAT(exports_of("gpuccl/libmca_common_gpuccl.so"), Each(HasSubstr("6gpuccl")));
  for (const std::string &plugin :
       words_from("cd \"$BUILD/lib\" && find gpuccl -name 'gpuccl_*.so'")) {
    EXPECT_THAT(exports_of(plugin),
                testing::AllOf(Not(testing::IsEmpty()),
                               testing::IsSubsetOf(
                                   {"gpuccl_runtime", "gpuccl_stream_tools", "gpuccl_transport"})));
  }
}

} // namespace
