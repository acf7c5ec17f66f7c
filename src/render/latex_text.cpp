#include "render/latex_text.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <boost/locale/encoding_utf.hpp>
#include <map>
#include <regex>

#include "base/utf8.hpp"
#include "render/text_layout.hpp"

namespace depthscope::render {
namespace {

// A bracket or a star is in braces, since \\ and the rules of booktabs would take it as an
// argument.
const std::map<char32_t, std::string_view> kTextCommands{{U'_', R"(\_)"},
                                                         {U'%', R"(\%)"},
                                                         {U'&', R"(\&)"},
                                                         {U'#', R"(\#)"},
                                                         {U'$', R"(\$)"},
                                                         {U'{', R"(\{)"},
                                                         {U'}', R"(\})"},
                                                         {U'[', "{[}"},
                                                         {U']', "{]}"},
                                                         {U'*', "{*}"},
                                                         {U'~', R"(\textasciitilde{})"},
                                                         {U'^', R"(\textasciicircum{})"},
                                                         {U'\\', R"(\textbackslash{})"},
                                                         {U'<', R"(\textless{})"},
                                                         {U'>', R"(\textgreater{})"},
                                                         {U'|', R"(\textbar{})"},
                                                         {U'`', R"(\textasciigrave{})"},
                                                         {U'\'', R"(\textquotesingle{})"},
                                                         {U'"', R"(\texttt{\char34})"},
                                                         {U'–', R"(\textendash{})"},
                                                         {U'—', R"(\textemdash{})"},
                                                         {U'‘', "{`}"},
                                                         {U'’', "{'}"},
                                                         {U'“', "{``}"},
                                                         {U'”', "{''}"},
                                                         {U'…', R"(\dots{})"},
                                                         {U'\u00A0', "~"}};

const std::map<char32_t, std::string_view> kMathSymbols{
    {U'±', R"(\pm)"},      {U'×', R"(\times)"},
    {U'÷', R"(\div)"},     {U'−', "-"},
    {U'°', R"(^\circ)"},   {U'·', R"(\cdot)"},
    {U'≤', R"(\leq)"},     {U'≥', R"(\geq)"},
    {U'≠', R"(\neq)"},     {U'≈', R"(\approx)"},
    {U'→', R"(\to)"},      {U'√', R"(\surd)"},
    {U'∞', R"(\infty)"},   {U'²', "^2"},
    {U'³', "^3"},          {U'½', R"(\frac12)"},
    {U'\u00B5', R"(\mu)"}, {U'α', R"(\alpha)"},
    {U'β', R"(\beta)"},    {U'γ', R"(\gamma)"},
    {U'δ', R"(\delta)"},   {U'ε', R"(\varepsilon)"},
    {U'ζ', R"(\zeta)"},    {U'η', R"(\eta)"},
    {U'θ', R"(\theta)"},   {U'ι', R"(\iota)"},
    {U'κ', R"(\kappa)"},   {U'λ', R"(\lambda)"},
    {U'μ', R"(\mu)"},      {U'ν', R"(\nu)"},
    {U'ξ', R"(\xi)"},      {U'ο', "o"},
    {U'π', R"(\pi)"},      {U'ρ', R"(\rho)"},
    {U'σ', R"(\sigma)"},   {U'τ', R"(\tau)"},
    {U'υ', R"(\upsilon)"}, {U'φ', R"(\phi)"},
    {U'χ', R"(\chi)"},     {U'ψ', R"(\psi)"},
    {U'ω', R"(\omega)"},   {U'Γ', R"(\Gamma)"},
    {U'Δ', R"(\Delta)"},   {U'Θ', R"(\Theta)"},
    {U'Λ', R"(\Lambda)"},  {U'Ξ', R"(\Xi)"},
    {U'Π', R"(\Pi)"},      {U'Σ', R"(\Sigma)"},
    {U'Φ', R"(\Phi)"},     {U'Ψ', R"(\Psi)"},
    {U'Ω', R"(\Omega)"}};

// LaTeX reads these as UTF-8 by itself. The other accented letters need the T1 encoding.
bool is_read_directly(char32_t c) {
  constexpr std::u32string_view kNeedT1 = U"ÐÞðþĄąĐđĘęĦħĮįĸĿŀŉŊŋŦŧŲų";
  return c < 0x7F || (c >= U'À' && c <= U'ž' && kNeedT1.find(c) == std::u32string_view::npos);
}

std::u32string characters_of(const std::string& text) {
  return boost::locale::conv::utf_to_utf<char32_t>(
      valid_utf8(fmt::to_string(fmt::join(words_of(text), " "))));
}

std::string latex_character(char32_t c) {
  if (kTextCommands.contains(c)) return std::string(kTextCommands.at(c));
  if (kMathSymbols.contains(c)) return fmt::format("${}$", kMathSymbols.at(c));
  if (is_read_directly(c)) return boost::locale::conv::utf_to_utf<char>(&c, &c + 1);
  return fmt::format("{{[}}U+{:04X}{{]}}", uint32_t{c});
}

// The groups are what leads, the sign, the digits, the exponent and what trails. A range such as
// 1e-4..1 is to be typed, and does not match.
const std::regex kNumberWord(R"((\(|±|×|×/÷)?([-+])?(\d+(?:\.\d+)?)(?:e(-?\d+))?([*%),;:.]{0,2}))");

std::string latex_word(const std::string& word) {
  std::smatch part;
  if (std::regex_match(word, part, kNumberWord) && (part[2].matched || part[4].matched)) {
    std::string number = part[3];
    if (part[4].matched) {
      number = (number == "1" ? "" : number + R"({\cdot})") + "10^{" + part[4].str() + "}";
    }
    return latex_name(part[1]) + "$" + part[2].str() + number + "$" + latex_name(part[5]);
  }
  // In our own words, a straight quote is an apostrophe.
  static const std::regex kQuote(R"(\\textquotesingle\{\})");
  return std::regex_replace(latex_name(word), kQuote, "'");
}

// Formulas that touch become one, because $$ reads as the start of a display.
std::string with_formulas_joined(std::string latex) {
  for (size_t at = 0; (at = latex.find("$$", at)) != std::string::npos; ++at) {
    if (at == 0 || latex[at - 1] != '\\') latex.replace(at, 2, "{}");
  }
  return latex;
}

// As in Computer Modern. Letters of similar width share the greatest.
double character_width(char32_t c) {
  static const std::pair<std::u32string_view, double> kWidths[] = {
      {U".,:;!|[]il", 0.28},      {U" -fj", 0.34},        {U"()rstI", 0.4}, {U"cez", 0.45},
      {U"0123456789/*ago_", 0.5}, {U"bdhknpquvxy", 0.56}, {U"m%#", 0.84},   {U"MW—…→∞", 1.1}};
  for (const auto& [characters, width] : kWidths) {
    if (characters.find(c) != std::u32string_view::npos) return width;
  }
  return latex_character(c).starts_with("{[}") ? 5.2 : 0.79;
}

}  // namespace

std::string latex_name(const std::string& text) {
  std::string latex;
  char32_t previous = 0;
  for (const char32_t c : characters_of(text)) {
    // Two hyphens would become a dash, and in the T1 encoding two commas a quotation mark.
    if (c == std::exchange(previous, c) && (c == U'-' || c == U',')) latex += "{}";
    latex += latex_character(c);
  }
  return with_formulas_joined(latex);
}

std::string latex_words(const std::string& text) {
  std::vector<std::string> words = words_of(text);
  for (std::string& word : words) word = with_formulas_joined(latex_word(word));
  return fmt::to_string(fmt::join(words, " "));
}

double printed_width(const std::string& text) {
  constexpr double kPowerOfTen = 1.2;  // beyond the letter e that stands for it
  double width = 0;
  char32_t previous = 0;
  for (const char32_t c : characters_of(text)) {
    const bool is_exponent = c == U'e' && previous >= U'0' && previous <= U'9';
    width += character_width(c) + (is_exponent ? kPowerOfTen : 0);
    previous = c;
  }
  return width;
}

}  // namespace depthscope::render
