package s3

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"unicode"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/credentials"

	"github.com/registrygate/registry-gate/health"
	"github.com/registrygate/registry-gate/storage"
)

// identity is the source of credentials that the registry would use. The SDK's default chain is no guide: it has
// sources that the registry lacks, and reads this process's environment.
type identity struct {
	// name completes "the credentials from …".
	name string
	// configured is set for the config's own keys. Otherwise variable is the one that chose this source, if any did.
	configured bool
	variable   string
	// provider fails with a Fault.
	provider aws.CredentialsProvider
}

func (id identity) retrieve(ctx context.Context) (aws.Credentials, error) {
	keys, err := id.provider.Retrieve(ctx)
	if ctx.Err() != nil {
		return keys, ctx.Err()
	}
	if shared, ok := errors.AsType[*storage.Fault](err); ok {
		// Calls that waited for one refresh get one error, and each may change its own.
		fault := *shared
		return keys, &fault
	}
	if strings.ContainsFunc(keys.AccessKeyID+keys.SessionToken, unicode.IsControl) {
		return keys, id.fault(health.CredentialsRejected, "accesskey",
			"the access key or session token from "+id.name+" holds a line break, so no request can be sent",
			"remove it: a secret made with `echo` ends in a newline")
	}
	return keys, err
}

// fault blames setting if the credentials are the config's.
func (id identity) fault(code health.Code, setting, message, fix string) *storage.Fault {
	if !id.configured {
		setting = ""
	}
	fault := newFault(code, setting, message, fix)
	fault.Source = id.variable
	return fault
}

func (o Options) getenv(name string) string {
	if o.Getenv == nil {
		return os.Getenv(name)
	}
	return o.Getenv(name)
}

func findIdentity(o Options) (identity, error) {
	if o.AccessKey != "" && o.SecretKey != "" {
		id := staticIdentity("the config", "", aws.Credentials{AccessKeyID: o.AccessKey, SecretAccessKey: o.SecretKey})
		id.configured = true
		return id, nil
	}
	if id, ok := environmentIdentity(o); ok {
		return id, nil
	}
	if file := o.getenv("AWS_WEB_IDENTITY_TOKEN_FILE"); file != "" && !o.Rules.OldCredentials {
		id := identity{name: "web identity (AWS_WEB_IDENTITY_TOKEN_FILE)", variable: "AWS_WEB_IDENTITY_TOKEN_FILE"}
		return webIdentity(o, id, file, o.getenv("AWS_ROLE_ARN"), o.getenv("AWS_ROLE_SESSION_NAME"))
	}
	profile, err := loadProfile(o)
	switch {
	case !o.Rules.OldCredentials && err != nil:
		return identity{}, err
	case !o.Rules.OldCredentials:
		return profileIdentity(o, &profile)
	case profile.Credentials.HasKeys():
		return staticIdentity(profileName(&profile), "", profile.Credentials), nil
	}
	return instanceIdentity(o), nil
}

func staticIdentity(name, variable string, keys aws.Credentials) identity {
	return identity{name: name, variable: variable, provider: credentials.StaticCredentialsProvider{Value: keys}}
}

func environmentIdentity(o Options) (identity, bool) {
	variable := "AWS_ACCESS_KEY_ID"
	if o.getenv(variable) == "" {
		variable = "AWS_ACCESS_KEY"
	}
	keys := aws.Credentials{
		AccessKeyID:     o.getenv(variable),
		SecretAccessKey: cmp.Or(o.getenv("AWS_SECRET_ACCESS_KEY"), o.getenv("AWS_SECRET_KEY")),
		SessionToken:    o.getenv("AWS_SESSION_TOKEN"),
	}
	return staticIdentity("the environment ("+variable+")", variable, keys), keys.HasKeys()
}

// loadProfile returns an empty profile if the files lack it.
func loadProfile(o Options) (config.SharedConfig, error) {
	whole, _ := strconv.ParseBool(o.getenv("AWS_SDK_LOAD_CONFIG"))
	whole = o.Rules.SDKv2 || whole && !o.Rules.OldCredentials
	name, configFiles := o.getenv("AWS_PROFILE"), []string{}
	home := filepath.Join(o.getenv("HOME"), ".aws")
	if whole {
		name = cmp.Or(name, o.getenv("AWS_DEFAULT_PROFILE"))
		configFiles = append(configFiles, cmp.Or(o.getenv("AWS_CONFIG_FILE"), filepath.Join(home, "config")))
	}
	profile, err := config.LoadSharedConfigProfile(context.Background(), cmp.Or(name, "default"), func(files *config.LoadSharedConfigOptions) {
		files.ConfigFiles = configFiles
		files.CredentialsFiles = []string{cmp.Or(o.getenv("AWS_SHARED_CREDENTIALS_FILE"), filepath.Join(home, "credentials"))}
	})
	_, broken := errors.AsType[config.SharedConfigAssumeRoleError](err)
	_, absent := errors.AsType[config.SharedConfigProfileNotExistError](err)
	switch {
	case broken && !whole, absent && !broken && (name == "" || !o.Rules.SDKv2):
		return config.SharedConfig{}, nil
	case err != nil:
		// The parser's own words stay out: they may quote a line of the file.
		return config.SharedConfig{}, newFault(health.CredentialsMissing, "",
			fmt.Sprintf("the AWS profile %q cannot be loaded, which stops the registry", cmp.Or(name, "default")),
			"correct AWS_PROFILE, or the profile in the credentials and config files")
	case !whole:
		profile.Source, profile.CredentialSource, profile.RoleARN, profile.SSOSessionName, profile.SSOStartURL = nil, "", "", "", ""
	}
	return profile, nil
}

func profileName(profile *config.SharedConfig) string {
	return fmt.Sprintf("the AWS profile %q", profile.Profile)
}

func profileIdentity(o Options, profile *config.SharedConfig) (id identity, err error) {
	named := identity{name: profileName(profile)}
	switch {
	case profile.Source != nil:
		id, err = profileIdentity(o, profile.Source)
	case profile.Credentials.HasKeys():
		id = staticIdentity(named.name, "", profile.Credentials)
	case profile.CredentialSource == "Environment":
		var ok bool
		if id, ok = environmentIdentity(o); !ok {
			err = newFault(health.CredentialsMissing, "", named.name+" takes its keys from the environment, which has none",
				"set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY")
		}
	case profile.WebIdentityTokenFile != "":
		return webIdentity(o, named, profile.WebIdentityTokenFile, profile.RoleARN, profile.RoleSessionName)
	case profile.SSOSessionName != "" || profile.SSOStartURL != "":
		fault := newFault(health.NotVerified, "", "the store is not checked: "+named.name+" uses single sign-on, which the gate lacks",
			"give the registry keys or a role")
		fault.Impact = health.ImpactNone
		return identity{}, fault
	case profile.CredentialProcess != "":
		id = processIdentity(o, named, profile.CredentialProcess)
	default:
		id = remoteIdentity(o)
	}
	if err != nil || profile.RoleARN == "" {
		return id, err
	}
	return assumedIdentity(o, named, id, profile), nil
}
