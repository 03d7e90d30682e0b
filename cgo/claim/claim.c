#include "claim.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

#define MAX_COUNT INT64_C(1000000000)
#define MAX_BYTES (INT64_C(1) << 50)
#define MAX_WATTS 1000000
#define MAX_SLOWDOWN 1000

/* Reads digits, and returns where they end, or NULL if there are none or the number is above the limit. */
static const char *read_number(const char *text, int64_t limit, int64_t *number)
{
	const char *start = text;

	for (*number = 0; *text >= '0' && *text <= '9'; text++) {
		*number = *number * 10 + (*text - '0');
		if (*number > limit)
			return NULL;
	}
	return text == start ? NULL : text;
}

bool claim_parse_size(const char *text, int64_t *bytes)
{
	static const char units[] = "KMGT";
	const char *unit;
	int shift = 20; /* megabytes, if there is no unit */

	text = read_number(text, MAX_BYTES, bytes);
	if (!text)
		return false;
	if (*text) {
		unit = strchr(units, toupper((unsigned char)*text));
		text++;
		if (!unit)
			return false;
		if (*text && strcasecmp(text, "B") != 0 && strcasecmp(text, "iB") != 0)
			return false;
		shift = 10 * (unit - units + 1);
	}
	if (*bytes > MAX_BYTES >> shift)
		return false;
	*bytes <<= shift;
	return true;
}

static bool parse_size(const char *text, void *field) { return claim_parse_size(text, field); }

static bool parse_count(const char *text, void *field)
{
	text = read_number(text, MAX_COUNT, field);
	return text && !*text && *(int64_t *)field > 0;
}

static bool parse_range(const char *text, void *field)
{
	struct claim_range *range = field;

	text = read_number(text, MAX_COUNT, &range->low);
	range->high = range->low;
	if (text && *text == '-')
		text = read_number(text + 1, MAX_COUNT, &range->high);
	return text && !*text && range->low > 0 && range->low <= range->high;
}

/* Reads a number such as 62.5, whatever the locale, to three decimals. Returns its unit, or NULL. */
static const char *read_decimal(const char *text, int64_t limit, double *number)
{
	int64_t thousandths;

	text = read_number(text, limit, &thousandths);
	if (!text)
		return NULL;
	thousandths *= 1000;
	if (*text == '.') {
		text++;
		for (int weight = 100; *text >= '0' && *text <= '9'; text++, weight /= 10)
			thousandths += (*text - '0') * weight;
	}
	*number = (double)thousandths / 1000;
	return *number > (double)limit ? NULL : text + strspn(text, " ");
}

bool claim_parse_limit(const char *text, struct claim_limit *limit)
{
	double number;
	const char *unit = read_decimal(text, MAX_WATTS, &number);

	*limit = (struct claim_limit){ 0 };
	if (!unit || number < 1)
		return false;
	if (strcmp(unit, "%") == 0) {
		limit->percent = number;
		return number <= 100;
	}
	limit->watts = number;
	return !*unit || strcasecmp(unit, "W") == 0;
}

static bool parse_limit(const char *text, void *field) { return claim_parse_limit(text, field); }

static bool parse_slowdown(const char *text, void *field)
{
	const char *unit = read_decimal(text, MAX_SLOWDOWN, field);

	return unit && (!*unit || strcmp(unit, "%") == 0);
}

static bool parse_name(const char *text, void *field)
{
	size_t length = strspn(text, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-");

	if (length == 0 || length > CLAIM_MAX_NAME || text[length])
		return false;
	strcpy(field, text);
	return true;
}

/* The first five words mean yes. The empty one is a key with no value. */
static bool parse_switch(const char *text, void *field)
{
	static const char *const words[] = { "", "yes", "on", "true", "1", "no", "off", "false", "0" };

	for (size_t i = 0; i < sizeof(words) / sizeof(*words); i++) {
		if (strcasecmp(text, words[i]) == 0) {
			*(enum claim_switch *)field = i < 5 ? CLAIM_YES : CLAIM_NO;
			return true;
		}
	}
	return false;
}

static const struct kind {
	bool (*parse)(const char *text, void *field);
	const char *placeholder, *expected;
} size = { parse_size, "=SIZE", "a whole size such as 512M or 10G" },
  count = { parse_count, "=N", "a whole number from 1 to 1000000000" },
  range = { parse_range, "=MIN[-MAX]", "a number or a range such as 4-64, from 1 up" },
  name = { parse_name, "=NAME", "up to 64 letters, digits, dots, dashes and underscores" },
  limit = { parse_limit, "=WATTS|N%", "watts from 1 to 1000000, such as 300, or a percentage from 1% to 100%" },
  slowdown = { parse_slowdown, "=PERCENT", "a percentage from 0 to 1000, such as 10" },
  choice = { parse_switch, "[=no]", "yes or no" };

static const struct key {
	const char *name;
	const struct kind *kind;
	size_t offset;
} keys[] = {
	{ "gpu-mem", &size, offsetof(struct claim, gpu_mem) },
	{ "item-gpu-mem", &size, offsetof(struct claim, item_gpu_mem) },
	{ "mem", &size, offsetof(struct claim, mem) },
	{ "item-mem", &size, offsetof(struct claim, item_mem) },
	{ "batch", &range, offsetof(struct claim, batch) },
	{ "threads", &count, offsetof(struct claim, threads) },
	{ "io", &count, offsetof(struct claim, io) },
	{ "watts", &count, offsetof(struct claim, watts) },
	{ "class", &name, offsetof(struct claim, class_name) },
	{ "label", &name, offsetof(struct claim, label) },
	{ "summary", &choice, offsetof(struct claim, summary) },
	{ "trace", &choice, offsetof(struct claim, trace) },
	{ "power-cap", &limit, offsetof(struct claim, power_cap) },
	{ "slowdown", &slowdown, offsetof(struct claim, slowdown_percent) },
};
#define KEY_COUNT (sizeof(keys) / sizeof(*keys))

void claim_usage(char *text, size_t text_size)
{
	size_t used = 0;

	for (size_t i = 0; i < KEY_COUNT && used < text_size; i++) {
		const char *separator = i ? ", " : "";

		used += snprintf(text + used, text_size - used, "%s%s%s", separator, keys[i].name, keys[i].kind->placeholder);
	}
}

static char *trim(char *text)
{
	char *end;

	text += strspn(text, " \t\r\n");
	end = text + strlen(text);
	while (end > text && strchr(" \t\r\n", end[-1])) {
		end--;
		*end = '\0';
	}
	return text;
}

static bool parse_item(char *item, struct claim *claim, bool seen[], char *error, size_t error_size)
{
	const char *key = trim(strsep(&item, "="));
	const char *value = item ? trim(item) : "";
	char usage[256];

	for (size_t i = 0; i < KEY_COUNT; i++) {
		if (strcasecmp(key, keys[i].name) != 0)
			continue;
		if (seen[i]) {
			snprintf(error, error_size, "%s is given twice", keys[i].name);
			return false;
		}
		seen[i] = true;
		if (keys[i].kind->parse(value, (char *)claim + keys[i].offset))
			return true;
		snprintf(error, error_size, "%s must be %s, not \"%.80s\"", keys[i].name, keys[i].kind->expected, value);
		return false;
	}
	claim_usage(usage, sizeof(usage));
	snprintf(error, error_size, "unknown key \"%.80s\"; the keys are %s", key, usage);
	return false;
}

bool claim_parse(const char *text, struct claim *claim, char *error, size_t error_size)
{
	char copy[CLAIM_MAX_TEXT + 1], *rest = copy;
	bool seen[KEY_COUNT] = { false };

	memset(claim, 0, sizeof(*claim));
	if (strlen(text) > CLAIM_MAX_TEXT) {
		snprintf(error, error_size, "it is longer than %d characters", CLAIM_MAX_TEXT);
		return false;
	}
	strcpy(copy, text);
	while (rest) {
		char *item = trim(strsep(&rest, ","));

		if (*item && !parse_item(item, claim, seen, error, error_size)) {
			for (; *error; error++)
				if (*error < ' ' || *error > '~')
					*error = '?';
			return false;
		}
	}
	return true;
}
