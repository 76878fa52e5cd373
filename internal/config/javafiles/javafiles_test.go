package javafiles_test

import (
	"maps"
	"strings"
	"testing"

	"github.com/pushka-sidecar/pushka/internal/config/javafiles"
)

// asJavaReads pairs files with what java.util.Properties gives for the name a.b.
var asJavaReads = map[string]string{
	"a.b=c":                          "c",
	"  a.b  :  c d  ":                "c d",
	"a.b c":                          "c",
	"a.b\t= = c":                     "= c",
	"a.b":                            "",
	"a.b=x\ra.b=y#z!\r\n":            "y#z!",
	"# a comment \\\na.b=c\n!a.b=d":  "c",
	"a.b=one \\\r\n    two \\\n\t#3": "one two #3",
	"a.b=c\\\\\nd=e":                 `c\`,
	"a.b=c\\\n\nd=e":                 "c",
	"a.b=c\\":                        "c",
	`a\.b=host\:9092\=\q\tz`:         "host:9092=q\tz",
	`a.b=\u00e9\uD83D\uDE00\\u0041`:  `é😀\u0041`,
}

func TestPropertiesAreReadAsJavaReadsThem(t *testing.T) {
	for text, want := range asJavaReads {
		got := map[string]string{}
		for _, p := range javafiles.Properties(text, false) {
			if got[p.Name] = p.Value; p.Err != nil {
				t.Errorf("%q: %v", text, p.Err)
			}
		}
		if value, ok := got["a.b"]; !ok || value != want {
			t.Errorf("%q gave %q, want %q", text, got, want)
		}
	}
}

func TestABadLineIsReportedWithItsNumber(t *testing.T) {
	for _, bad := range []string{`c=C:\users`, "c=caf\xe9"} {
		got := javafiles.Properties("# caf\xe9\na=\\\n b\n"+bad, false)
		if len(got) != 2 || got[0].Err != nil || got[1].Err == nil || got[1].Line != 4 {
			t.Errorf("%q gave %+v", bad, got)
		}
	}
}

// logins pairs JAAS entries with the password in them.
var logins = map[string]string{
	`a.b.PlainLoginModule required username="u" password="p";`:                      "p",
	"PlainLoginModule REQUIRED\n\tusername = 'u'\n\tpassword = 'a \"b\"; c=d' ;":    `a "b"; c=d`,
	`a.PlainLoginModule required username=u password=p-1;`:                          "p-1",
	`a.PlainLoginModule required username="u"password="a\"b\\c\101\q"`:              `a"b\cAq`,
	`a.PlainLoginModule required password="sb://x/;Key=a+b=" username="u"; ` + "\t": "sb://x/;Key=a+b=",
}

func TestALoginsOptionsAreRead(t *testing.T) {
	for text, password := range logins {
		got, err := javafiles.ParseLogin(text)
		if err != nil || got.Module != "PlainLoginModule" || !maps.Equal(got.Options, map[string]string{"username": "u", "password": password}) {
			t.Errorf("%s gave %+v, %v", text, got, err)
		}
	}
}

func TestWhatIsNotOneLoginIsRefused(t *testing.T) {
	for _, text := range []string{
		"", `A username="u";`, `A required password="p;`, `A required password=“p”;`, `A required password=a!b;`, `A required password="a"b";`,
		`A required a="1"; B required b="2";`, `KafkaClient { A required a="1"; };`,
	} {
		if got, err := javafiles.ParseLogin(text); err == nil {
			t.Errorf("%s gave %+v", text, got)
		}
	}
}

func FuzzAnyPasswordSurvivesBothKindsOfEscape(f *testing.F) {
	for text := range asJavaReads {
		f.Add(text)
	}
	for text := range logins {
		f.Add(text)
	}
	inQuotes, inFile := strings.NewReplacer(`\`, `\\`, `"`, `\"`), strings.NewReplacer(`\`, `\\`, "\n", `\n`, "\r", `\r`, "\x00", `\u0000`)
	f.Fuzz(func(t *testing.T, text string) {
		// As a whole file or entry it may be refused, but must do no harm.
		javafiles.Properties(text, false)
		javafiles.Properties(text, true)
		_, _ = javafiles.ParseLogin(text)

		password := strings.ToValidUTF8(text, "?")
		entries := javafiles.Properties("jaas="+inFile.Replace(`A required password="`+inQuotes.Replace(password)+`";`), false)
		if login, err := javafiles.ParseLogin(entries[0].Value); len(entries) != 1 || err != nil || login.Options["password"] != password {
			t.Errorf("%q became %+v, %v", password, login, err)
		}
	})
}
